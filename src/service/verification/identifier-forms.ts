import {
  hasVatShape,
  IDENTIFIER_KINDS,
  IdentifierError,
  normalizeIdentifier,
  passesIbanCheck,
  tryNormalize,
  type IdentifierKind,
} from '../catalog/index.js';
import { invalidRequest } from '../platform/api/api-error.js';

/** A national number. If it were read only as free text, its stored form would be missed. */
const BARE_NUMBER = /^["']?(?:tel:? ?)?(?!\(?00)[\p{Nd}\p{Pd}\s()./]+(?:(?:x|ext\.?) ?\d+)?["']?$/iu;

/** A shorter identifier could stand in an unrelated key by chance. */
const MIN_SPELLED_LENGTH = 8;

/** The normal form of `typed` under each kind that can read it. */
export function readingsOf(typed: string, country?: string): string[] {
  return IDENTIFIER_KINDS.flatMap((kind) => tryNormalize(kind, typed, country) ?? []);
}

/** The normal form of a request's identifier. Text that cannot be read is a 400. */
export function readIdentifier(kind: IdentifierKind, typed: string, country?: string): string {
  try {
    return normalizeIdentifier(kind, typed, country);
  } catch (error) {
    throw error instanceof IdentifierError ? invalidRequest(error.message) : error;
  }
}

function isPlainlyNotText(form: string): boolean {
  return /^\+\d+$|@/.test(form) || passesIbanCheck(form) || hasVatShape(form.slice(0, 2), form.slice(2));
}

/**
 * Each form in which an identifier that an operator typed may be stored. A wrong `kind` must not hide one, so every
 * kind reads it. The kind `text` keeps only the readings that are well formed, as letter case counts in free text.
 */
export function formsOf(
  typed: string,
  { country, kind }: { country?: string; kind?: string } = {},
): string[] {
  const known = IDENTIFIER_KINDS.find((each) => each === kind);
  if (known !== kind) throw invalidRequest(`kind must be one of ${IDENTIFIER_KINDS.join(', ')}`);
  const asked = readIdentifier(known ?? 'text', typed, country);
  const others = readingsOf(typed, country).filter((form) => kind !== 'text' || isPlainlyNotText(form));
  if (kind !== 'text' && BARE_NUMBER.test(normalizeIdentifier('text', typed))) {
    const wayOut =
      'start it with + and the code, or give the country (--country), or the kind text (--kind text)';
    if (!country?.trim()) throw invalidRequest(`identifier is a number without a country: ${wayOut}`);
    if (kind !== 'vat' && !others.some(isPlainlyNotText))
      throw invalidRequest(`identifier is no number of that country: ${wayOut}`);
  }
  return [...new Set([...others, asked])];
}

/** Tests whether a key has the identifier written out in it, in any case and with or without its `+`. */
export function spellingTest(forms: readonly string[]): (key: string) => boolean {
  const words = forms
    .map((form) => form.replace(/^\+/, ''))
    .filter((word) => word.length >= MIN_SPELLED_LENGTH)
    .map((word) => word.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&'));
  const pattern = new RegExp(`(?<![\\p{L}\\p{N}])(?:${words.join('|')})(?![\\p{L}\\p{N}])`, 'iu');
  return (key) => words.length > 0 && pattern.test(key);
}
