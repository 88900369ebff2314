import { format as formatNumber, isDateFormat } from 'numfmt';

/** Quoted text, codes such as `[Red]`, and the backslash before a literal character. */
const LITERALS = /"[^"]*"|\[[^\]]*]|\\/g;

/** Digits with a plus, zeros or separators around them, as phone and tax numbers are laid out. */
const MASK = /^[0# ()+/-]*$|^[0#]+(\.[0#]+)+[./-][0#./-]+$/;

/** Hours, minutes or seconds that go on counting past a day, as in `[h]:mm`. */
const DURATION = /\[(h+|m+|s+)]/i;

/** A spreadsheet keeps 15 digits, so a longer number has lost its last ones. */
const MAX_EXACT = 1e15;

const DAYS_FROM_1900_TO_1904 = 1462;

/** A workbook's number as text, and the value and format to write it with. */
export function numberCell(
  value: number,
  format = 'General',
  date1904 = false,
): { text: string; value: number; format: string } {
  if (format === 'General') return { text: plainNumber(value), value, format };
  if (DURATION.test(format)) return { text: shown('[h]:mm:ss', value), value, format };
  if (isDateFormat(format)) {
    if (value < 1) return { text: shown('hh:mm:ss', value), value, format };
    const serial = value + (date1904 ? DAYS_FROM_1900_TO_1904 : 0);
    const text = shown(Number.isInteger(serial) ? 'yyyy-mm-dd' : 'yyyy-mm-dd hh:mm:ss', serial);
    return { text, value: serial, format };
  }
  const bare = format.replace(LITERALS, '');
  // A mask holds the plus or the leading zeros that the number lacks. Its dots and slashes are only characters.
  if (Number.isInteger(value) && Math.abs(value) < MAX_EXACT && /[0#]/.test(bare) && MASK.test(bare)) {
    const mask = format.replace(/"[^"]*"|\\.|[./]/g, (part) => (part.length === 1 ? `\\${part}` : part));
    return { text: shown(mask, value), value, format: mask };
  }
  return { text: plainNumber(value), value, format };
}

function shown(format: string, value: number): string {
  return formatNumber(format, value, { throws: false, nbsp: false }).trim();
}

function plainNumber(value: number): string {
  return Math.abs(value) < MAX_EXACT ? String(value) : value.toExponential();
}
