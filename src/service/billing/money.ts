/** An exact amount in millionths of the currency unit. */
export type Micros = bigint;

const PLACES = 6;
const MICROS_PER_UNIT = 10n ** BigInt(PLACES);

/** Twelve whole digits and six places fit a signed BIGINT nine times over. */
const DECIMAL = /^(\d{1,12})(?:\.(\d{1,6}))?$/;

export function parseMoney(text: string): Micros {
  const [, whole, fraction = ''] = DECIMAL.exec(text.trim()) ?? [];
  if (whole === undefined) {
    throw new RangeError(
      `${JSON.stringify(text)} is not an amount: write up to 12 digits, a point and up to 6 places, such as 25 or 0.008`,
    );
  }
  return BigInt(whole) * MICROS_PER_UNIT + BigInt(fraction.padEnd(PLACES, '0'));
}

/** Takes a sign too, as a keyboard or a word processor writes it. */
export function parseSignedMoney(text: string): Micros {
  const signed = text.trim();
  return /^[-\u2212]/.test(signed) ? -parseMoney(signed.slice(1)) : parseMoney(signed.replace(/^\+/, ''));
}

/** The shortest exact decimal: `25`, `0.008`, `-1.5`. */
export function formatMoney(amount: Micros): string {
  if (amount < 0n) return `-${formatMoney(-amount)}`;
  const whole = amount / MICROS_PER_UNIT;
  const fraction = String(amount % MICROS_PER_UNIT)
    .padStart(PLACES, '0')
    .replace(/0+$/, '');
  return fraction ? `${whole}.${fraction}` : String(whole);
}

export function sumMoney(amounts: readonly Micros[]): Micros {
  return amounts.reduce((sum, amount) => sum + amount, 0n);
}
