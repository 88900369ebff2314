import type { IdentifierKind } from '../catalog/index.js';
import { EmailDomain } from './checks/email-domain.js';
import { checkEmail } from './checks/email-format.js';
import { checkIban } from './checks/iban-format.js';
import { checkPhone } from './checks/phone-format.js';
import { checkVat } from './checks/vat-format.js';
import { OwnChecker } from './http.js';
import { Kickbox } from './kickbox.js';
import type { Answer } from './outcome.js';
import { Twilio } from './twilio.js';
import { Route } from './vendor.js';
import { Vies } from './vies.js';
import { ZeroBounce } from './zerobounce.js';

interface Vendor {
  Route: new () => Route;
  /** The kind that it checks; any kind if absent. */
  identifier?: IdentifierKind;
  /** Only a built-in check has one, for its product. Such a check is free, and harmless to repeat. */
  description?: string;
}

/** A built-in check that asks no other machine. */
function offline(
  identifier: IdentifierKind,
  precheck: (text: string) => Answer,
  description: string,
): Vendor {
  class Offline extends Route {
    open() {
      return { precheck };
    }
  }
  return { Route: Offline, identifier, description };
}

/** By the name that a route gives in `vendor`. */
export const VENDORS: ReadonlyMap<string, Vendor> = new Map(
  Object.entries<Vendor>({
    http: { Route: OwnChecker },
    twilio: { Route: Twilio, identifier: 'phone' },
    zerobounce: { Route: ZeroBounce, identifier: 'email' },
    kickbox: { Route: Kickbox, identifier: 'email' },
    vies: { Route: Vies, identifier: 'vat' },
    'phone.format': offline('phone', checkPhone, "The number lies in its country's numbering plan"),
    'email.format': offline('email', checkEmail, 'The address is well formed'),
    'email.domain': {
      Route: EmailDomain,
      identifier: 'email',
      description: 'The domain takes mail and is not disposable',
    },
    'iban.format': offline('iban', checkIban, 'The IBAN has the right structure and check digits'),
    'vat.format': offline('vat', checkVat, 'The VAT number has the right structure and check digits'),
  }),
);

/** The catalogue when there is no products file, written as that file would be. */
export const BUILT_IN_PRODUCTS = [...VENDORS].flatMap(([id, { description, identifier }]) =>
  description ? { id, description, identifier, price: '0.001', routes: [{ vendor: id }] } : [],
);
