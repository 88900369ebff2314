/** The arithmetic that tax numbers share. Weights may be fewer than the characters, and start at the first. */
export function weightedSum(number: string, weights: readonly number[]): number {
  // Counting from `0` gives letters the values that Brazil's alphanumeric CNPJ needs: A is 17.
  return weights.reduce((sum, weight, place) => sum + weight * (number.charCodeAt(place) - 48), 0);
}

/** A check that the weighted sum, check digit included, is a multiple of `modulus`. */
export function sumDivides(modulus: number, weights: readonly number[]): (number: string) => boolean {
  return (number) => weightedSum(number, weights) % modulus === 0;
}

/** Whether the character after the weighted ones is the one in `alphabet` at the place of their remainder. */
export function remainderPicks(number: string, weights: readonly number[], alphabet: string): boolean {
  return number[weights.length] === alphabet[weightedSum(number, weights) % alphabet.length];
}

/** Alphabets for modulus 11: the remainder, or 11 less the remainder, with 0 where that has two digits. */
export const REMAINDER = '01234567890';
export const COMPLEMENT = '00987654321';

/** From `first` down to 2, the commonest run of weights. */
export function countDown(first: number): number[] {
  return Array.from({ length: first - 1 }, (_, place) => first - place);
}

/** 0 for a number that passes Luhn's check. */
export function luhn(number: string): number {
  let sum = 0;
  for (let place = 0; place < number.length; place++) {
    const value = Number(number.at(-1 - place)) * (1 + (place % 2));
    sum += value > 9 ? value - 9 : value;
  }
  return sum % 10;
}

/** ISO 7064 MOD 11,10. */
export function passesMod1110(number: string): boolean {
  let carry = 10;
  for (const digit of number.slice(0, -1)) carry = (((carry + Number(digit)) % 10 || 10) * 2) % 11;
  return (carry + Number(number.at(-1))) % 10 === 1;
}

/** ISO 7064 MOD 97-10, in which A is 10 and Z is 35. */
export function passesMod9710(text: string): boolean {
  let remainder = 0;
  for (const character of text) {
    const value = parseInt(character, 36);
    remainder = (remainder * (value > 9 ? 100 : 10) + value) % 97;
  }
  return remainder === 1;
}

/** Whether the day exists in some year. The century is often unknown, so 29 February always does. */
export function isDayOfYear(month: number, day: number): boolean {
  return day >= 1 && day <= ([31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month - 1] ?? 0);
}

export function twoDigitsAt(number: string, place: number): number {
  return Number(number.slice(place, place + 2));
}
