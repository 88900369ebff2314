const MAX_TEXT_LENGTH = 191;

export function cleanName(typed: string): string {
  return typed.trim().normalize('NFC');
}

export function isId(text: string): boolean {
  return /^\d{1,15}$/.test(text);
}

/** Reads a name or a reason that an operator typed. `what` begins the error's message. */
export function parseText(typed: string, what = 'A name'): string {
  const text = cleanName(typed);
  if (text !== '' && text.isWellFormed() && text.length <= MAX_TEXT_LENGTH) return text;
  throw new RangeError(`${what} must have 1 to ${MAX_TEXT_LENGTH} characters.`);
}

export function parseName(typed: string): string {
  const name = parseText(typed);
  if (isId(name)) throw new RangeError('A name of digits alone would be read as an id.');
  return name;
}
