import { isValidPhoneNumber } from 'libphonenumber-js/max';
import { DATE, tryNormalize, type IdentifierKind } from '../../service/catalog/identifier.js';
import { vatProblem } from '../../service/catalog/vat-rules.js';

const isNumber = (text: string, minDigits: number) =>
  (text.match(/\p{Nd}/gu)?.length ?? 0) >= minDigits && !text.includes('@') && !DATE.test(text);

/** Loose on purpose: a mistyped identifier has the shape of its kind, and a name, an id or a date does not. */
export const SHAPES: Record<IdentifierKind, { plural: string; fits(text: string): boolean }> = {
  phone: { plural: 'phone numbers', fits: (text) => isNumber(text, text.includes('+') ? 4 : 7) },
  email: { plural: 'e-mail addresses', fits: (text) => /[@＠]/.test(text) },
  iban: { plural: 'IBANs', fits: (text) => isNumber(text, 8) && /\p{L}{2}[ .-]*\p{Nd}{2}/u.test(text) },
  vat: { plural: 'tax numbers', fits: (text) => isNumber(text, 6) && !text.startsWith('+') },
  text: { plural: 'text', fits: () => true },
};

/**
 * Why a cell such as `Total` or `Leeds` should not be sent. The service would charge for the verdict `invalid`, though
 * nobody meant the text as an identifier.
 */
export function shapeProblem(kind: IdentifierKind, text: string, country?: string): string | undefined {
  if (SHAPES[kind].fits(text)) return undefined;
  const read = tryNormalize(kind, text, country);
  // What the service cannot read, it refuses for free and with a better message.
  if (read === undefined) return undefined;
  // A few countries have very short numbers.
  if (kind === 'phone' && isValidPhoneNumber(read)) return undefined;
  if (kind === 'vat' && !vatProblem(read.slice(0, 2), read.slice(2))) return undefined;
  return `The cell is nothing like the ${SHAPES[kind].plural} that this job checks.`;
}
