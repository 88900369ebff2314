import {
  getCountryCallingCode,
  isSupportedCountry,
  parseDigits,
  parsePhoneNumberFromString,
  type CountryCode,
  type PhoneNumber,
} from 'libphonenumber-js/max';
import { IdentifierError } from './identifier-error.js';

const OTHER_DIGITS = /(?!\d)\p{Nd}/gu;
const DIGITS_AND_PUNCTUATION = /^\+?[ ()./-]*\d[\d ()./-]*$/;
const DOUBLE_ZERO = /^00[ (.-]*[1-9]/;
const OLD_MEXICAN_MOBILE = /^\+521(\d{10})$/;

/** With fewer digits than this, text is no attempt at a phone number. */
const MIN_DIGITS = 4;

/** Gives E.164, without the extension. */
export function normalizePhone(typed: string, country: string | undefined): string {
  const text = typed
    .replace(/\s+/g, ' ')
    .replace(OTHER_DIGITS, (digit) => parseDigits(digit) || digit)
    .replace(/^(?:tel\.:?|(?:tel|telephone|phone|mobile|cell):) ?/i, '')
    .replace(/^\( ?(?:\+|00(?=[1-9]))/, '+(')
    .replace(/^\+ ?00(?=[1-9])/, '+');
  if (text.startsWith('+')) return readInternational(text);
  if (!DIGITS_AND_PUNCTUATION.test(text) && !parse(text, 'US')) return readNonNumber(text);
  if (country === undefined && DOUBLE_ZERO.test(text)) return readInternational(`+${text.slice(2)}`);

  if (country === undefined || !isSupportedCountry(country)) {
    throw new IdentifierError(
      'identifier is a phone number without a country code: start it with + and the code, or send its country, such as US',
    );
  }
  return readNational(text, country);
}

function readInternational(text: string): string {
  const phone = parse(text);
  if (phone?.isValid() || phone?.ext) return phone.number;
  if (!phone && !DIGITS_AND_PUNCTUATION.test(text)) return readNonNumber(text);
  // A wrong number keeps every digit: the parser drops a trunk prefix on each pass, which could mend it.
  return `+${parseDigits(text)}`.replace(OLD_MEXICAN_MOBILE, '+52$1');
}

function readNational(text: string, country: CountryCode): string {
  const phone = parse(text, country);
  if (phone?.isValid()) return phone.number;
  // People write 00 for + even where the code for dialling abroad is another.
  if (DOUBLE_ZERO.test(text)) return readInternational(`+${text.slice(2)}`);
  if (!phone?.isPossible() && parse(`+${text}`)?.isValid()) {
    throw new IdentifierError(
      'identifier is no number of its country, but reads as an international one that lost its +: add the +, or correct it',
    );
  }
  return phone?.number ?? `+${getCountryCallingCode(country)}${parseDigits(text)}`;
}

function readNonNumber(text: string): string {
  if (parseDigits(text).length < MIN_DIGITS) return text;
  throw new IdentifierError(
    'identifier holds letters, other text or a second phone number: send one number, written in digits',
  );
}

function parse(text: string, defaultCountry?: CountryCode): PhoneNumber | undefined {
  return parsePhoneNumberFromString(text, { defaultCountry, extract: false });
}
