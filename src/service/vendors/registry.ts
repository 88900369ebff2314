import type { IdentifierKind } from '../catalog/index.js';
import { emailDomain } from './checks/email-domain.js';
import { checkEmail } from './checks/email-format.js';
import { checkIban } from './checks/iban-format.js';
import { checkPhone } from './checks/phone-format.js';
import { checkVat } from './checks/vat-format.js';
import { http } from './http.js';
import { kickbox } from './kickbox.js';
import type { Answer } from './outcome.js';
import { twilio } from './twilio.js';
import { RouteFields, type Vendor } from './vendor.js';
import { vies } from './vies.js';
import { zerobounce } from './zerobounce.js';

/** A built-in check that asks no other machine. */
function offline(
  identifier: IdentifierKind,
  precheck: (text: string) => Answer,
  description: string,
): Vendor {
  return { Fields: RouteFields, identifier, builtIn: { description }, open: () => ({ precheck }) };
}

/** By the name that a route gives in `vendor`. */
export const VENDORS: ReadonlyMap<string, Vendor> = new Map(
  Object.entries({
    http,
    twilio,
    zerobounce,
    kickbox,
    vies,
    'phone.format': offline('phone', checkPhone, "The number lies in its country's numbering plan"),
    'email.format': offline('email', checkEmail, 'The address is well formed'),
    'email.domain': emailDomain,
    'iban.format': offline('iban', checkIban, 'The IBAN has the right structure and check digits'),
    'vat.format': offline('vat', checkVat, 'The VAT number has the right structure and check digits'),
  }),
);

/** The catalogue when there is no products file, written as that file would be. */
export const BUILT_IN_PRODUCTS = [...VENDORS].flatMap(([id, { builtIn, identifier }]) =>
  builtIn ? { id, ...builtIn, identifier, price: '0.001', routes: [{ vendor: id }] } : [],
);
