import { format as formatNumber, isDateFormat } from 'numfmt';

/** Quoted text, and codes such as `[Red]`. */
const LITERALS = /"[^"]*"|\[[^\]]*]/g;

/** Digits with a plus, zeros or separators around them, as phone and tax numbers are laid out. */
const MASK = /^[0# ()+/-]*$|^[0#]+(\.[0#]+)+[./-][0#./-]+$/;

/** A spreadsheet keeps 15 digits, so a longer number has lost its last ones. */
const MAX_EXACT = 1e15;

/**
 * A workbook's number as text, and the format to write it with. The workbook's reader drops the backslashes
 * of a format, so a format that may have needed them is restored or replaced.
 */
export function numberCell(value: number, given = 'General'): { text: string; format: string } {
  if (given === 'General') return { text: plainNumber(value), format: given };
  const bare = given.replace(LITERALS, '');
  if (isDateFormat(given)) {
    const time = Number.isInteger(value) ? '' : 'hh:mm:ss';
    const format = `${value < 1 && time ? '' : 'yyyy-mm-dd'} ${time}`.trim();
    return { text: formatNumber(format, value, { throws: false }), format };
  }
  // A mask holds the plus or the leading zeros that the number lacks.
  if (Number.isInteger(value) && Math.abs(value) < MAX_EXACT && /[0#]/.test(bare) && MASK.test(bare)) {
    const format = given.replace(/"[^"]*"|[./]/g, (part) => (part.length === 1 ? `\\${part}` : part));
    return { text: formatNumber(format, value, { throws: false, nbsp: false }).trim(), format };
  }
  return { text: plainNumber(value), format: /(?!E[+-])\p{L}/u.test(bare) ? 'General' : given };
}

function plainNumber(value: number): string {
  return Math.abs(value) < MAX_EXACT ? String(value) : value.toExponential();
}
