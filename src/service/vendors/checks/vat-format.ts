import { vatProblem } from '../../catalog/index.js';
import { settled, uncovered, type Answer } from '../outcome.js';

export function checkVat(vat: string): Answer {
  if (!/\d/.test(vat)) return settled('invalid', { reason: 'invalid_format' });
  const country = vat.slice(0, 2);
  const reason = vatProblem(country, vat.slice(2));
  if (!reason) return settled('valid', { country });
  return reason.startsWith('unsupported')
    ? uncovered(reason, country)
    : settled('invalid', { country, reason });
}
