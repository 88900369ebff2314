export function isWholeNumber(value: unknown, min: number, max: number): boolean {
  return (
    typeof value === 'string' && /^\d+$/.test(value.trim()) && Number(value) >= min && Number(value) <= max
  );
}

export function describeWholeNumber(min: number, max: number): string {
  return `a whole number from ${min} to ${max}`;
}

/** Reads a setting or an argument. */
export function wholeNumberParser(min: number, max: number): (text: string) => number {
  return (text) => {
    if (isWholeNumber(text, min, max)) return Number(text);
    throw new RangeError(`must be ${describeWholeNumber(min, max)}`);
  };
}
