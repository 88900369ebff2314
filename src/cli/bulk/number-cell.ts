import { format as applyFormat, getFormatInfo } from 'numfmt';

export interface FormattedCell {
  /** What the output copies. An amount keeps all its digits, and a date is in ISO form. */
  text: string;
  /** What a spreadsheet shows, where that says more than `text`. This is what is checked. */
  shown?: string;
  /** With `format`, what a workbook output writes. */
  value: string | number | boolean;
  format?: string;
}

/** Hours, minutes or seconds that go on counting past a day, as in `[h]:mm`. */
const DURATION = /\[(h+|m+|s+)]/i;

/** A number that is shown with nothing but thousands separators, decimals or an exponent. */
const BARE_AMOUNT = /^[1-9]\d*(?=[,.E])(,\d{3})*(\.\d*)?(E\+\d+)?$/;

/** Digits laid out as a phone number, a postcode or a tax number. */
const CODE = /^[+(]*\d[\d ()./-]*$/;

/** A spreadsheet keeps 15 digits, so a longer number has lost its last ones. */
const MAX_EXACT = 1e15;

const DAYS_FROM_1900_TO_1904 = 1462;

export function numberCell(value: number, format = 'General', date1904 = false): FormattedCell {
  const plain = Math.abs(value) < MAX_EXACT ? String(value) : value.toExponential();
  if (format === 'General' || Math.abs(value) >= MAX_EXACT) return { text: plain, value, format };
  if (DURATION.test(format)) return { text: show('[h]:mm:ss', value), value, format };
  const { isDate, maxDecimals, scale } = getFormatInfo(withAllDigits(format));
  if (isDate) {
    if (value < 1) return { text: show('hh:mm:ss', value), value, format };
    const serial = value + (date1904 ? DAYS_FROM_1900_TO_1904 : 0);
    const text = show(Number.isInteger(serial) ? 'yyyy-mm-dd' : 'yyyy-mm-dd hh:mm:ss', serial);
    return { text, value: serial, format };
  }
  const shown = show(Number.isInteger(value) ? withAllDigits(format) : format, value);
  if (BARE_AMOUNT.test(shown)) return { text: plain, value, format };
  const isCode =
    Number.isInteger(value) && value >= 0 && maxDecimals === 0 && scale === 1 && CODE.test(shown);
  return { text: isCode ? shown : plain, shown, value, format };
}

/** `General` and `@` would show a number of 12 digits with an exponent. */
function withAllDigits(format: string): string {
  return format.replace(/(?<=^[^;]*)(?:General|@)/i, '0');
}

export function show(format: string, value: number | string): string {
  return applyFormat(format, value, { throws: false, invalid: String(value), dateSpanLarge: false }).trim();
}
