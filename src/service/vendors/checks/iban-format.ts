import { isISO31661Alpha2 } from 'class-validator';
import { extractIBAN, isSEPACountry, validateIBAN, ValidationErrorsIBAN } from 'ibantools';
import { passesIbanCheck } from '../../catalog/index.js';
import { settled, uncovered, type Answer } from '../outcome.js';

/** One mistake breaks several rules; the first of these that applies says most about it. */
const REASONS = [
  [ValidationErrorsIBAN.NoIBANCountry, 'invalid_country'],
  [ValidationErrorsIBAN.WrongBBANLength, 'invalid_length'],
  [ValidationErrorsIBAN.WrongBBANFormat, 'invalid_format'],
  [ValidationErrorsIBAN.WrongIBANChecksum, 'invalid_checksum'],
  [ValidationErrorsIBAN.WrongAccountBankBranchChecksum, 'invalid_national_checksum'],
] as const;

/** The formats in release 101 of the IBAN registry that are wider than those of ibantools. */
const REGISTRY_FORMATS =
  /^(?:BY\d\d\w{4}\d{4}\w{16}|DO\d\d\w{4}\d{20}|PK\d\d[A-Z]{4}\w{16}|PS\d\d[A-Z]{4}\w{21})$/;

/** The countries whose national check ibantools and python-stdnum both apply. Elsewhere a failure is less sure. */
const CONFIRMED_NATIONAL_CHECKS = /^(?:BE|ES|ME|NO\d\d(?!0000))/;

export function checkIban(iban: string): Answer {
  if (!/^[A-Z]{2}\d\d[A-Z\d]*$/.test(iban)) return settled('invalid', { reason: 'invalid_format' });
  const { valid, errorCodes } = validateIBAN(iban);
  if (!valid && !(REGISTRY_FORMATS.test(iban) && passesIbanCheck(iban)))
    return judgeFailure(iban, REASONS.find(([code]) => errorCodes.includes(code))?.[1] ?? 'invalid_format');
  const country = iban.slice(0, 2);
  return settled('valid', {
    country,
    sepa: isSEPACountry(country),
    bank_code: extractIBAN(iban).bankIdentifier,
  });
}

/** Check digits that pass are rarely chance, so they outweigh a table that may be behind the registry. */
function judgeFailure(iban: string, reason: (typeof REASONS)[number][1]): Answer {
  const country = iban.slice(0, 2);
  if (passesIbanCheck(iban)) {
    if (reason === 'invalid_country' && isISO31661Alpha2(country))
      return uncovered('unsupported_country', country);
    // The formats of SEPA's members are settled. Those of other countries change, or are in no registry.
    if ((reason === 'invalid_format' || reason === 'invalid_length') && !isSEPACountry(country))
      return uncovered('unsupported_kind', country);
    if (reason === 'invalid_national_checksum' && !CONFIRMED_NATIONAL_CHECKS.test(iban)) {
      return settled('risky', { country, reason });
    }
  }
  return settled('invalid', { reason });
}
