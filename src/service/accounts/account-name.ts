const MAX_NAME_LENGTH = 191;

export function cleanName(typed: string): string {
  return typed.trim().normalize('NFC');
}

export function isId(text: string): boolean {
  return /^\d{1,15}$/.test(text);
}

export function parseName(typed: string): string {
  const name = cleanName(typed);
  if (name === '' || !name.isWellFormed() || name.length > MAX_NAME_LENGTH) {
    throw new RangeError(`A name must have 1 to ${MAX_NAME_LENGTH} characters.`);
  }
  if (isId(name)) throw new RangeError('A name of digits alone would be read as an id.');
  return name;
}
