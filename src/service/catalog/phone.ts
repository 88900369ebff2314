import {
  getCountryCallingCode,
  isSupportedCountry,
  Metadata,
  parseDigits,
  parsePhoneNumberFromString,
  PhoneNumber,
  type CountryCode,
} from 'libphonenumber-js/max';
import phoneMetadata from 'libphonenumber-js/max/metadata';
import { IdentifierError } from './identifier-error.js';
import { runsOf, splitAtDivider } from './runs.js';

/** Any words that end in a colon or a dot, or stand before a +. Two letters alone may be a country. */
const LABEL = /^\p{L}[\p{L} ./-]{2}[^\d+:]{0,40}?(?:(?:\.?:|\.(?= ?[\d(+])) ?|(?=\(?\+))/u;
/** The words for an extension that libphonenumber lacks, in Portuguese and Spanish. */
const EXTENSION =
  /[ ,;/-]{0,3}\(?(?<!\p{L})(?:ramal|ram|r|interno|extensão|extensao)[.:]{0,2} ?(\d{1,6})\)?$/iu;
/** Brazilians write xx where the caller dials a carrier's code: `(0xx11)`. */
const CARRIER_PLACEHOLDER = /^((?:\+ ?55 ?)?\(?0?) ?\(?(?:xx|\*\*)\)? ?(?=\(?\d\d)/i;
const DIGITS_AND_PUNCTUATION = /^\+?[ ()./-]*\d[\d ()./-]*$/;
/** As in `1. (11) 3123-4567`. */
const LIST_NUMBER = /^\d[.)] /;
/** How Brazil lays out a CPF and a CNPJ. A CPF has as many digits as a mobile number. */
const TAX_NUMBER = /\d\.\d{3}\.\d{3}(?:\/\d{4})?-\d\d$/;
/** As `1234567.89`, `1.234.567,89` and `45000,4375` are. Some tax numbers are written so, but no phone number. */
const AMOUNT = /^[1-9](?:(?:\d{6,}\.|\d{0,2}(?:\.\d{3}){2,},)\d\d?|\d{0,5},\d+)$/;
const DOUBLE_ZERO = /^00[ (.-]*[1-9]/;

/** Prefixes for dialling that people still write, and that libphonenumber does not remove. */
const DIALLING_FORMS = [
  // Mexico gave up 01, 044, 045 and the 1 of mobiles in 2019.
  { pattern: /^\+52(?:0?1|04[45])(\d{10})$/, replacement: '+52$1' },
  // An Argentine mobile has a 9 from abroad or a 15 at home. Given both, keep the 15 for the parser.
  { pattern: /^\+549(0?(?=\d{12}$)\d{2,4}15\d{6,8})$/, replacement: '+54$1' },
  { pattern: /^\+5490(\d{10})$/, replacement: '+549$1' },
];

/** A wrong national number with this many digits may be an international one without its +. */
const INTERNATIONAL_DIGITS = 11;
/** This many digits before a divider can be a whole local number. */
const LOCAL_DIGITS = 8;
/** Fewer digits than this before a divider are an area code. */
const SHORT_NUMBER_DIGITS = 6;
const MAX_STRAY_DIGITS = 3;
/** E.164 allows 15, and prefixes for dialling add a few. */
const MAX_DIGITS = 18;

const NO_COUNTRY =
  'identifier is a phone number without a country code: start it with + and the code, or send its country, such as US';
const OTHER_TEXT =
  'identifier holds letters, other text or a second phone number: send one number, written in digits';
const OTHER_DIGITS =
  'identifier has more digits than one number, such as an extension or a second phone number: send the number alone';
const LOST_ZERO =
  'identifier may have lost its leading zero, as happens in a spreadsheet: write it in full, with + and its country code';

/** By calling code, what the parser may take off the start of a national number. */
let trunkPrefixes: Map<string, RegExp | undefined> | undefined;

/** Whether `normalizePhone` would return this text unchanged, or refuse it. Saves `bulk` a sixth of its CPU time. */
export function isPlainE164(text: string): boolean {
  if (!/^\+[1-9]\d{6,14}$/.test(text) || DIALLING_FORMS.some(({ pattern }) => pattern.test(text)))
    return false;
  trunkPrefixes ??= listTrunkPrefixes();
  for (let end = 2; end <= 4; end++) {
    const code = text.slice(1, end);
    if (trunkPrefixes.has(code)) return !trunkPrefixes.get(code)?.test(text.slice(end));
  }
  return false;
}

/** Whether `normalizePhone` would return this text unchanged. Programs send such numbers, and this takes a third of the time. */
export function isValidE164(text: string): boolean {
  return isPlainE164(text) && new PhoneNumber(text).isValid();
}

function listTrunkPrefixes(): Map<string, RegExp | undefined> {
  const metadata = new Metadata();
  const prefixes = Object.entries(phoneMetadata.country_calling_codes).map(([code, [country]]) => {
    metadata.selectNumberingPlan(country!);
    // The library's types leave this method out.
    const plan = metadata.numberingPlan as unknown as { nationalPrefixForParsing(): string | 0 };
    const prefix = plan.nationalPrefixForParsing();
    return [code, prefix ? new RegExp(`^(?:${prefix})`) : undefined] as const;
  });
  return new Map(prefixes);
}

/** Gives E.164, without the extension. */
export function normalizePhone(typed: string, country: string | undefined): string {
  // A new line divides digits as a slash does.
  const spaced = typed.replace(/(?<=\d) *[\t\r\n]\s*(?=\d)/g, '/').replace(/\s+/g, ' ');
  if (!/\d/.test(spaced)) return spaced;
  if (TAX_NUMBER.test(spaced))
    throw new IdentifierError('identifier is laid out as a CPF or a CNPJ: send a phone number');
  if (AMOUNT.test(spaced))
    throw new IdentifierError('identifier is laid out as an amount: send a phone number');
  const unlabelled = spaced.replace(LABEL, '');
  const text = unlabelled
    .replace(EXTENSION, ' ext. $1')
    .replace(/^\( ?(?:\+|00(?=[1-9]))/, '+(')
    .replace(/^\+ ?00(?=[1-9])/, '+');
  const mayBeBrazilian = (country ?? 'BR') === 'BR' || text.startsWith('+');
  const number = read(mayBeBrazilian ? text.replace(CARRIER_PLACEHOLDER, '$1') : text, country);
  // A label may name another country or kind of number, so it is skipped only before a valid number.
  if (unlabelled !== spaced && !text.startsWith('+') && !parse(number)?.isValid()) {
    throw new IdentifierError(OTHER_TEXT);
  }
  return number;
}

function read(text: string, country: string | undefined): string {
  if (text.startsWith('+')) return readInternational(text, country);
  if (!DIGITS_AND_PUNCTUATION.test(text) && !parse(text, 'US')) throw new IdentifierError(OTHER_TEXT);
  if (country === undefined && DOUBLE_ZERO.test(text)) return readInternational(`+${text.slice(2)}`);
  if (country === undefined || !isSupportedCountry(country)) throw new IdentifierError(NO_COUNTRY);
  return readNational(text, country);
}

function readInternational(text: string, home?: string): string {
  const phone = parse(text);
  if (!phone && !DIGITS_AND_PUNCTUATION.test(text)) throw new IdentifierError(OTHER_TEXT);
  const valid = validNumber(phone, text);
  if (valid) return valid;
  assertCertainlyWrong(phone, text);
  // People put a + before their area code, as in `+11 91234-5678`.
  const national = home && isSupportedCountry(home) ? parse(text.slice(1), home) : undefined;
  if (national?.isValid() && national.countryCallingCode !== phone?.countryCallingCode) {
    throw new IdentifierError(
      'identifier is no international number, but reads as one of its country without the +: add the country code',
    );
  }
  // A wrong number keeps every digit: the parser drops a trunk prefix on each pass, which could mend it.
  return phone?.ext ? phone.number : `+${parseDigits(text)}`;
}

function readNational(text: string, country: CountryCode): string {
  // Nine bare digits may be one of Italy's few short mobile numbers, or a Lombard landline without its zero.
  if (country === 'IT' && /^3\d{8}$/.test(text) && parse(`0${text}`, country)?.isValid())
    throw new IdentifierError(LOST_ZERO);
  const phone = parse(text, country);
  const valid = validNumber(phone, text, country);
  if (valid) return valid;
  // People write 00 for + even where the code for dialling abroad is another.
  if (DOUBLE_ZERO.test(text)) return readInternational(`+${text.slice(2)}`);

  const digits = parseDigits(text);
  const mayBeInternational = !phone?.isPossible() || digits.length >= INTERNATIONAL_DIGITS;
  if (mayBeInternational && validNumber(parse(`+${text}`), '')) {
    throw new IdentifierError(
      'identifier is no number of its country, but reads as an international one that lost its +: add the +, or correct it',
    );
  }
  if (isLocalOnly(digits, country, phone)) {
    throw new IdentifierError('identifier may be a local number without its area code: add the area code');
  }
  assertCertainlyWrong(phone, text, country);
  return phone?.number ?? `+${getCountryCallingCode(country)}${digits}`;
}

/** The number in E.164, if it is valid as it stands or without a prefix for dialling. */
function validNumber(
  phone: PhoneNumber | undefined,
  text: string,
  country?: CountryCode,
): string | undefined {
  if (!phone) return undefined;
  const valid = phone.isValid() ? phone : withoutDiallingPrefix(phone);
  if (valid && !phone.ext) assertNoStrayDigits(valid, text, country);
  return valid?.number;
}

function withoutDiallingPrefix({ number }: PhoneNumber): PhoneNumber | undefined {
  const form = DIALLING_FORMS.find(({ pattern }) => pattern.test(number));
  const mended = form && parse(number.replace(form.pattern, form.replacement));
  return mended?.isValid() ? mended : undefined;
}

/** `030 1234567 - 12` and Mexico's `5512-3456/57` are a number and other digits, though together they are valid. */
function assertNoStrayDigits(phone: PhoneNumber, text: string, country?: CountryCode): void {
  const { head, tail } = splitAtDivider(text) ?? {};
  if (head === undefined || tail === undefined) return;
  const headDigits = phone.nationalNumber.length - tail.length;
  const mayBeShortNumber = headDigits >= SHORT_NUMBER_DIGITS && tail.length <= MAX_STRAY_DIGITS;
  if (headDigits >= LOCAL_DIGITS || (mayBeShortNumber && parse(head, country)?.isValid())) {
    throw new IdentifierError(OTHER_DIGITS);
  }
}

/** Local numbers have seven or eight digits. Brazil's mobiles have nine, and Argentina's a 15 before them. */
function isLocalOnly(digits: string, country: CountryCode, phone: PhoneNumber | undefined): boolean {
  if (country === 'BR') return /^(?:[2-9]|9\d)\d{7}$/.test(digits);
  if (country === 'AR') return /^(?:15)?[2-9]\d{5,7}$/.test(digits);
  return /^[1-9]\d{6,7}$/.test(digits) && !phone?.isPossible();
}

/**
 * Refuses an invalid number that may be a valid one with digits added or lost, since the verdict `invalid` would be
 * charged for.
 */
function assertCertainlyWrong(phone: PhoneNumber | undefined, text: string, country?: CountryCode): void {
  const groups: string[] = text.match(/\d+/g) ?? [];
  const all = groups.join('');
  if (all.length > MAX_DIGITS || LIST_NUMBER.test(text)) throw new IdentifierError(OTHER_DIGITS);
  if (!phone) return;

  const code = `+${phone.countryCallingCode}`;
  const isValid = (number: string) => validNumber(parse(number, country), '') !== undefined;
  const runs = runsOf(groups);
  if (runs.some((run) => all.startsWith(run) && isValid(text.startsWith('+') ? `+${run}` : run)))
    throw new IdentifierError(OTHER_DIGITS);
  // Where numbers vary in length, the end of nearly any number is another number.
  if (!phone.isPossible() && runs.some((run) => !all.startsWith(run) && isValid(code + run))) {
    throw new IdentifierError(
      `identifier has too many digits for the country code ${code}, though some of them make a number: check the code`,
    );
  }

  // In Italy and a few other countries the leading 0 is part of the number, and a spreadsheet drops it.
  const { nationalNumber } = phone;
  if (parse(`${code}0${nationalNumber}`)?.isValid()) throw new IdentifierError(LOST_ZERO);

  // Many countries have given up a trunk prefix, or have carriers' codes, that start with 0.
  if (nationalNumber.startsWith('0') && [1, 2, 3].some((cut) => isValid(code + nationalNumber.slice(cut)))) {
    throw new IdentifierError(
      'identifier starts with a prefix for dialling that we do not know: leave it out',
    );
  }
}

function parse(text: string, defaultCountry?: CountryCode): PhoneNumber | undefined {
  return parsePhoneNumberFromString(text, { defaultCountry, extract: false });
}
