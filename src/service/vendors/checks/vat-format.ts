import { vatProblem } from '../../catalog/index.js';
import { settled, unknown, type Answer } from '../outcome.js';
import { RouteFields, type Vendor } from '../vendor.js';

export const vatFormat: Vendor = {
  Fields: RouteFields,
  identifier: 'vat',
  builtIn: true,
  open: () => ({ precheck }),
};

function precheck(vat: string): Answer {
  if (!/\d/.test(vat)) return settled('invalid', { reason: 'invalid_format' });
  const country = vat.slice(0, 2);
  const reason = vatProblem(country, vat.slice(2));
  if (!reason) return settled('valid', { country });
  return reason.startsWith('unsupported')
    ? unknown(reason, { country })
    : settled('invalid', { country, reason });
}
