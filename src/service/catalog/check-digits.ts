import { createRequire } from 'node:module';
import type * as Stdnum from 'stdnum';

const require = createRequire(import.meta.url);
let library: typeof Stdnum | undefined;

/** The library's check for one kind of number. The library is large, so it loads at the first tax number. */
export function stdnum(country: string, kind: string): (number: string) => boolean {
  return (number) =>
    (library ??= require('stdnum') as typeof Stdnum).stdnum[country]![kind]!.validate(number).isValid;
}

/** Weights may be fewer than the digits, and start at the first. */
export function weightedSum(number: string, weights: readonly number[]): number {
  return weights.reduce((sum, weight, place) => sum + weight * Number(number[place]), 0);
}

/** Whether the character after the weighted ones is the one in `alphabet` at the place of their remainder. */
export function remainderPicks(number: string, weights: readonly number[], alphabet: string): boolean {
  return number[weights.length] === alphabet[weightedSum(number, weights) % alphabet.length];
}

/** An alphabet for modulus 11: the remainder, with 0 where that has two digits. */
export const REMAINDER = '01234567890';

/** From `first` down to 2, the commonest run of weights. */
export function countDown(first: number): number[] {
  return Array.from({ length: first - 1 }, (_, place) => first - place);
}

/** Whether the day exists in some year. The century is often unknown, so 29 February always does. */
export function isDayOfYear(month: number, day: number): boolean {
  return day >= 1 && day <= ([31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month - 1] ?? 0);
}

export function twoDigitsAt(number: string, place: number): number {
  return Number(number.slice(place, place + 2));
}
