import { DAY_S } from '../../../shared/time.js';
import { parseMoney, parseSignedMoney, type Micros } from '../../billing/money.js';

// What operators type. The commands and the routes read it with the same functions, which throw a RangeError.

export const MAX_GRACE_S = 30 * DAY_S;

const MAX_TEXT_LENGTH = 191;

export function parseTopUp(text: string): Micros {
  const amount = parseMoney(text);
  if (amount === 0n) throw new RangeError('A top-up must be above zero.');
  return amount;
}

export function parseAdjustment(text: string): Micros {
  const amount = parseSignedMoney(text);
  if (amount === 0n) throw new RangeError('An adjustment cannot be zero.');
  return amount;
}

export function parseReference(typed: string): string {
  const text = typed.trim().normalize('NFC');
  if (text !== '' && text.isWellFormed() && Buffer.byteLength(text) <= MAX_TEXT_LENGTH) return text;
  throw new RangeError(`A reference must have 1 to ${MAX_TEXT_LENGTH} bytes.`);
}

function parseText(what: string, typed: string): string {
  const text = typed.trim().normalize('NFC');
  if (text !== '' && text.isWellFormed() && text.length <= MAX_TEXT_LENGTH) return text;
  throw new RangeError(`${what} must have 1 to ${MAX_TEXT_LENGTH} characters.`);
}

export const parseReason = (typed: string) => parseText('A reason', typed);
export const parseKeyName = (typed: string) => parseText('A name', typed);
