import { parseDigits } from 'libphonenumber-js/max';
import { countryCode } from './country-code.js';
import { normalizeEmail } from './email.js';
import { normalizeIban } from './iban.js';
import { IdentifierError } from './identifier-error.js';
import { isValidE164, normalizePhone } from './phone.js';
import { normalizeVat } from './vat.js';

export const IDENTIFIER_KINDS = ['phone', 'email', 'iban', 'vat', 'text'] as const;
export type IdentifierKind = (typeof IDENTIFIER_KINDS)[number];

/** In UTF-16 units, before and after normalising. Fits the longest e-mail address with a name before it. */
export const MAX_IDENTIFIER_LENGTH = 320;

const INVISIBLE = /\p{Cf}/gu;
/** From the first character that shows to the last. */
const VISIBLE = /[^\s\p{Cf}](?:.*[^\s\p{Cf}])?/su;
const OTHER_DIGITS = /(?!\d)\p{Nd}/gu;
const DASHES = /[\p{Pd}\u2212\u30fc]/gu;
const CONTROL = /(?![\t\n\r])\p{Cc}/u;
const QUOTED = /^(?:=?"([^"]*)"|“([^“”]*)”|['‘]([^‘’]*)['’])$/;
const SCIENTIFIC = /^[+-]?\d(?:[.,]\d+E\+?|E\+)\d+$/i;
const DECIMAL = /^(?:\+?\d{7,}|[1-9]\d*)[.,]00?$/;
const [DAY, MONTH, DOT] = ['(?:[0-2]?\\d|3[01])', '(?:0?[1-9]|1[0-2])', '[-/.] ?'];
/** Spreadsheets and databases write 1899, 0001 or 9999 in a date that is not set. */
const YEAR = '(?:(?:19|20)\\d\\d|1899|0001|9999)';
/** With the year first, or the day and month in either order. A time may follow. */
export const DATE = new RegExp(
  `^(?:${YEAR}${DOT}${MONTH}${DOT}${DAY}|(?:${DAY}${DOT}${MONTH}|${MONTH}${DOT}${DAY})${DOT}(?:${YEAR}|\\d\\d))[.,]?(?:$|[ T]\\d\\d?[:.])`,
);
/** What a spreadsheet makes of `+1-415-555-2671`, which it takes for a formula. */
const NEGATIVE = /^-\d+(?:[.,]\d{3})*(?:[.,]\d\d?)?$/;
/** A footnote's mark at the end: `²` or `¹⁾`, or the `[2]` that a web page makes of one. */
const FOOTNOTE = /[⁰¹²³⁴-⁹⁽⁾ᵃᵇᶜᵈ][⁰¹²³⁴-⁹⁽⁾ᵃᵇᶜᵈ,]*$|(?<!@)\[\d\d?]$/;
/** The most quotes or labels that are taken off a value. The limit keeps the time linear. */
const MAX_PASSES = 8;

interface Reader {
  /** Takes off one layer of what programs and spreadsheets put around a value. */
  clean(text: string): string;
  normalize(text: string, country?: string): string;
}

const READERS: Record<IdentifierKind, Reader> = {
  phone: {
    clean: cleanCode,
    normalize: (text, country) => normalizePhone(text, country === 'XI' ? 'GB' : country),
  },
  email: { clean, normalize: normalizeEmail },
  iban: { clean: cleanCode, normalize: normalizeIban },
  vat: { clean: cleanCode, normalize: normalizeVat },
  // Joiners carry meaning inside free text, so only its ends are cleaned.
  text: { clean: (text) => VISIBLE.exec(text)?.[0] ?? '', normalize: (text) => text },
};

/**
 * Reads an identifier as people type it. One that is plainly wrong comes back cleaned, for a check to call
 * invalid. One that is ambiguous or damaged throws `IdentifierError`.
 */
export function normalizeIdentifier(kind: IdentifierKind, raw: string, country?: string): string {
  const reader = READERS[kind];
  const region = readCountry(country);
  if (kind === 'phone' && isValidE164(raw)) return raw;
  const read = (text: string, code?: string) =>
    reader.normalize(
      untilStable(text, (wrapped) => reader.clean(wrapped)),
      code,
    );
  // Wrappers nest (`"<mailto:a@b.example>"`), so repeat until nothing changes: the result is a cache key, and
  // normalising it again must give the same text. After the first pass the identifier has its country's prefix, so
  // later passes need no country.
  const once = read(raw, region);
  return once === raw ? once : untilStable(once, read);
}

/** Gives nothing for text that is no identifier of this kind. */
export function tryNormalize(kind: IdentifierKind, typed: string, country?: string): string | undefined {
  try {
    return normalizeIdentifier(kind, typed, country);
  } catch (error) {
    if (error instanceof IdentifierError) return undefined;
    throw error;
  }
}

function untilStable(start: string, step: (text: string) => string): string {
  let text = start;
  for (let pass = 0; pass < MAX_PASSES; pass++) {
    assertLength(text);
    assertIntact(text);
    const next = step(text);
    if (next === text) return text;
    text = next;
  }
  throw new IdentifierError('identifier is wrapped in too many quotes or labels: send the value alone');
}

function readCountry(country: string | undefined): string | undefined {
  const code = country?.trim().toUpperCase();
  if (!code) return undefined;
  const known = countryCode(code);
  if (known) return known;
  throw new IdentifierError('country is not an ISO 3166 alpha-2 code: send two letters, such as US or DE');
}

function assertLength(text: string): void {
  if (text === '') throw new IdentifierError('identifier is empty: send the value to check');
  if (text.length > MAX_IDENTIFIER_LENGTH) {
    throw new IdentifierError(
      `identifier is longer than ${MAX_IDENTIFIER_LENGTH} characters: send one value, with no text around it`,
    );
  }
}

function assertIntact(text: string): void {
  if (!text.isWellFormed() || text.includes('\ufffd')) {
    throw new IdentifierError('identifier holds ill-formed Unicode: save its source as UTF-8 and resend it');
  }
  if (CONTROL.test(text)) {
    throw new IdentifierError('identifier holds a control character: remove it, or save its source as UTF-8');
  }
}

function clean(text: string): string {
  return text.replace(INVISIBLE, '').trim().replace(QUOTED, '$1$2$3').replace(FOOTNOTE, '');
}

/** For identifiers made of digits and Latin letters, which spreadsheets like to treat as numbers. */
function cleanCode(text: string): string {
  const cleaned = clean(text);
  // NFKC would turn these into ordinary digits.
  if (/\p{No}/u.test(cleaned))
    throw new IdentifierError(
      'identifier holds a raised, lowered or circled digit, or a fraction: remove it',
    );
  const code = cleaned
    .normalize('NFKC')
    .replace(DASHES, '-')
    .replace(OTHER_DIGITS, asciiDigit)
    .replace(/^['‘’]/, '')
    .replace(/(?<=\d)[,;]$/, '');
  if (DATE.test(code))
    throw new IdentifierError('identifier is laid out as a date: if it is none, send its digits alone');
  if (SCIENTIFIC.test(code) || DECIMAL.test(code) || NEGATIVE.test(code)) {
    throw new IdentifierError(
      'identifier was turned into a number by a spreadsheet and may have lost digits: format the column as text and enter it again',
    );
  }
  return code;
}

function asciiDigit(digit: string): string {
  const ascii = parseDigits(digit);
  if (ascii) return ascii;
  throw new IdentifierError('identifier holds digits of a script that we cannot read: write them as 0 to 9');
}
