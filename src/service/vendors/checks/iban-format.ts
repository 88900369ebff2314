import { extractIBAN, isSEPACountry, validateIBAN, ValidationErrorsIBAN } from 'ibantools';
import { present, settled, type Answer } from '../outcome.js';
import { RouteFields, type Vendor } from '../vendor.js';

/** One mistake breaks several rules; the first of these that applies says most about it. */
const REASONS = [
  [ValidationErrorsIBAN.NoIBANCountry, 'invalid_country'],
  [ValidationErrorsIBAN.WrongBBANLength, 'invalid_length'],
  [ValidationErrorsIBAN.WrongBBANFormat, 'invalid_format'],
  [ValidationErrorsIBAN.ChecksumNotNumber, 'invalid_format'],
  [ValidationErrorsIBAN.WrongIBANChecksum, 'invalid_checksum'],
  [ValidationErrorsIBAN.WrongAccountBankBranchChecksum, 'invalid_national_checksum'],
] as const;

export const ibanFormat: Vendor = {
  Fields: RouteFields,
  identifier: 'iban',
  builtIn: true,
  open: () => ({ screen }),
};

function screen(iban: string): Answer {
  if (!/^[A-Z\d]+$/.test(iban)) return settled('invalid', { reason: 'invalid_format' });
  const { valid, errorCodes } = validateIBAN(iban);
  if (!valid) {
    const reason = REASONS.find(([code]) => errorCodes.includes(code))?.[1] ?? 'invalid_format';
    return settled('invalid', { reason });
  }
  const country = iban.slice(0, 2);
  return settled(
    'valid',
    present({ country, sepa: isSEPACountry(country), bank_code: extractIBAN(iban).bankIdentifier }),
  );
}
