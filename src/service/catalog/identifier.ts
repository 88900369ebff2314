import { isISO31661Alpha2 } from 'class-validator';
import { normalizeEmail } from './email.js';
import { IdentifierError } from './identifier-error.js';
import { normalizePhone } from './phone.js';
import { normalizeVat } from './vat.js';

export const IDENTIFIER_KINDS = ['phone', 'email', 'iban', 'vat', 'text'] as const;
export type IdentifierKind = (typeof IDENTIFIER_KINDS)[number];

/** In UTF-16 units, before and after normalising. Fits the longest e-mail address with a name before it. */
export const MAX_IDENTIFIER_LENGTH = 320;

const INVISIBLE = /\p{Cf}/gu;
const BLANK_ENDS = /^[\s\p{Cf}]+|[\s\p{Cf}]+$/gu;
const DASHES = /[\p{Pd}\u2212\u30fc]/gu;
const CONTROL = /(?![\t\n\r])\p{Cc}/u;
const QUOTED = /^(?:=?"([^"]*)"|“([^“”]*)”|['‘]([^‘’]*)['’])$/;
const SCIENTIFIC = /^[+-]?\d(?:[.,]\d+E\+?|E\+)\d+$/i;
const DECIMAL = /^\+?\d{7,}[.,]00?$/;
const IBAN_LABEL = /^IBAN(?:\p{L}*:|NUMBER|NR)?/u;
const TRAILING_BIC = /[\s,;/]+(?:BIC|SWIFT)[\s:]+[A-Z\d]{8,11}$/;

/** Codes outside ISO 3166 that people and tax offices use all the same. */
const COUNTRY_ALIASES = new Map([
  ['UK', 'GB'],
  ['EL', 'GR'],
  ['XI', 'XI'],
  ['XK', 'XK'],
]);

const NORMALIZERS: Record<IdentifierKind, (text: string, country?: string) => string> = {
  phone: (text, country) => normalizePhone(cleanCode(text), country === 'XI' ? 'GB' : country),
  email: (text) => normalizeEmail(clean(text)),
  iban: (text) => normalizeIban(cleanCode(text)),
  vat: (text, country) => normalizeVat(cleanCode(text), country),
  // Joiners carry meaning inside free text, so only its ends are cleaned.
  text: (text) => text.replace(BLANK_ENDS, ''),
};

/**
 * Reads an identifier as people type it. One that is plainly wrong comes back cleaned, for a check to call
 * invalid. One that is ambiguous or damaged throws `IdentifierError`.
 */
export function normalizeIdentifier(kind: IdentifierKind, raw: string, country?: string): string {
  const region = readCountry(country);
  let text = raw;
  assertLength(text);
  assertIntact(text);
  // Wrappers nest (`"<mailto:a@b.example>"`), and the result is a cache key, so it must be a fixed point.
  for (let pass = 0; pass < MAX_IDENTIFIER_LENGTH; pass++) {
    const next = NORMALIZERS[kind](text, region);
    assertLength(next);
    if (next === text) break;
    assertIntact(next);
    text = next;
  }
  return text;
}

function readCountry(country: string | undefined): string | undefined {
  const code = country?.trim().toUpperCase();
  if (!code) return undefined;
  if (isISO31661Alpha2(code)) return code;
  const alias = COUNTRY_ALIASES.get(code);
  if (alias) return alias;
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
  return text.replace(INVISIBLE, '').trim().replace(QUOTED, '$1$2$3');
}

/** For identifiers made of digits and Latin letters, which spreadsheets like to treat as numbers. */
function cleanCode(text: string): string {
  const code = clean(text.normalize('NFKC'))
    .replace(DASHES, '-')
    .replace(/^['‘’]/, '')
    .replace(/(?<=\d)[,;]$/, '');
  if (SCIENTIFIC.test(code) || DECIMAL.test(code)) {
    throw new IdentifierError(
      'identifier was turned into a number by a spreadsheet and may have lost digits: format the column as text and enter it again',
    );
  }
  return code;
}

function normalizeIban(text: string): string {
  return text
    .toUpperCase()
    .replace(TRAILING_BIC, '')
    .replace(/[\s.-]/g, '')
    .replace(IBAN_LABEL, '');
}
