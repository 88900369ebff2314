import { emailDomain } from './checks/email-domain.js';
import { emailFormat } from './checks/email-format.js';
import { ibanFormat } from './checks/iban-format.js';
import { phoneFormat } from './checks/phone-format.js';
import { vatFormat } from './checks/vat-format.js';
import { http } from './http.js';
import { kickbox } from './kickbox.js';
import { twilio } from './twilio.js';
import type { Vendor } from './vendor.js';
import { vies } from './vies.js';
import { zerobounce } from './zerobounce.js';

/** By the name that a route gives in `vendor`. */
export const VENDORS: ReadonlyMap<string, Vendor> = new Map(
  Object.entries({
    http,
    twilio,
    zerobounce,
    kickbox,
    vies,
    'phone.format': phoneFormat,
    'email.format': emailFormat,
    'email.domain': emailDomain,
    'iban.format': ibanFormat,
    'vat.format': vatFormat,
  }),
);

/** The catalogue when there is no products file, written as that file would be. */
export const BUILT_IN_PRODUCTS = Object.entries({
  'phone.format': "The number lies in its country's numbering plan",
  'email.format': 'The address is well formed',
  'email.domain': 'The domain takes mail and is not disposable',
  'iban.format': 'The IBAN has the right structure and check digits',
  'vat.format': 'The VAT number has the right structure and check digits',
}).map(([id, description]) => ({
  id,
  description,
  identifier: VENDORS.get(id)?.identifier,
  price: '0.001',
  routes: [{ vendor: id }],
}));
