import { parsePhoneNumberFromString, validatePhoneNumberLength } from 'libphonenumber-js/max';
import { settled, type Answer } from '../outcome.js';

export function checkPhone(number: string): Answer {
  if (!/^\+\d+$/.test(number)) return settled('invalid', { reason: 'not_a_number' });
  const phone = parsePhoneNumberFromString(number, { extract: false });
  // With the full metadata, a number is valid exactly when it has a type.
  const type = phone?.getType();
  if (!phone || !type) {
    return settled('invalid', {
      reason: validatePhoneNumberLength(number)?.toLowerCase() ?? 'unassigned_range',
    });
  }
  return settled('valid', {
    country: phone.country,
    type: type.toLowerCase(),
    national: phone.formatNational(),
    international: phone.formatInternational(),
  });
}
