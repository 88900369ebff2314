import fc from 'fast-check';
import { formatMoney, parseMoney, sumMoney } from '../../src/service/billing/money.js';
import { seed } from './seed.js';

const options = { seed, numRuns: 1000 };
const MOST = 10n ** 18n - 1n;
const amounts = fc.oneof(fc.bigInt(0n, MOST), fc.bigInt(0n, 2_000_000n));
const digits = (least: number, most: number) => fc.stringMatching(new RegExp(`^[0-9]{${least},${most}}$`));

/** Column addition on the written form, which shares no arithmetic with the code under test. */
function addOnPaper(texts: string[]): string {
  const rows = texts.map((text) => {
    const [whole = '', fraction = ''] = text.split('.');
    return whole.padStart(16, '0') + fraction.padEnd(6, '0');
  });
  let sum = '';
  for (let column = 21, carry = 0; column >= 0; column--) {
    const total = rows.reduce((soFar, row) => soFar + Number(row[column]), carry);
    sum = `${total % 10}${sum}`;
    carry = Math.floor(total / 10);
  }
  return `${sum.slice(0, 16).replace(/^0+(?=\d)/, '')}.${sum.slice(16)}`.replace(/\.?0*$/, '');
}

test('every amount is written in its shortest form, and reads back the same', () => {
  fc.assert(
    fc.property(amounts, (amount) => {
      expect(formatMoney(amount)).toMatch(/^(0|[1-9]\d*)(\.\d{0,5}[1-9])?$/);
      expect(parseMoney(formatMoney(amount))).toBe(amount);
      if (amount > 0n) expect(formatMoney(-amount)).toBe(`-${formatMoney(amount)}`);
    }),
    options,
  );
});

test('sums are exact, far past what a float can hold', () => {
  const decimals = fc
    .tuple(digits(1, 12), digits(0, 6))
    .map(([whole, places]) => (places ? `${whole}.${places}` : whole));
  fc.assert(
    fc.property(fc.array(decimals, { maxLength: 50 }), (texts) => {
      expect(formatMoney(sumMoney(texts.map((text) => parseMoney(text))))).toBe(addOnPaper(texts));
    }),
    options,
  );
});

test('an amount is never rounded, and never negative', () => {
  const tooFine = fc.tuple(digits(1, 12), digits(6, 10)).map(([whole, places]) => `${whole}.${places}1`);
  const negative = fc.bigInt(-MOST, -1n).map(formatMoney);
  fc.assert(
    fc.property(fc.oneof(tooFine, negative), (text) => {
      expect(() => parseMoney(text)).toThrow(RangeError);
    }),
    options,
  );
});
