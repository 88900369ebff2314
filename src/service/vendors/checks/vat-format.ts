import { isISO31661Alpha2 } from 'class-validator';
import { hasVatRules, vatProblem } from '../../catalog/index.js';
import { settled, unknown, type Answer } from '../outcome.js';
import { RouteFields, type Vendor } from '../vendor.js';

/** Prefixes in use that are not in ISO 3166: the EU's one-stop shop for outside sellers, and Kosovo. */
const OTHER_PREFIXES = ['EU', 'XK'];

export const vatFormat: Vendor = {
  Fields: RouteFields,
  identifier: 'vat',
  builtIn: true,
  open: () => ({ screen }),
};

function screen(vat: string): Answer {
  const country = vat.slice(0, 2);
  if (!hasVatRules(country) || !/\d/.test(vat)) return screenVatCountry(vat);
  const reason = vatProblem(country, vat.slice(2));
  if (reason === 'unsupported_kind') return unknown(reason, { country });
  return reason ? settled('invalid', { country, reason }) : settled('valid', { country });
}

/** The answer for a prefix that a check does not cover: such a number may be good, unless no country has it. */
export function screenVatCountry(vat: string): Answer {
  if (!/\d/.test(vat)) return settled('invalid', { reason: 'invalid_format' });
  const country = vat.slice(0, 2);
  if (isISO31661Alpha2(country) || OTHER_PREFIXES.includes(country)) {
    return unknown('unsupported_country', { country });
  }
  return settled('invalid', { reason: 'invalid_country' });
}
