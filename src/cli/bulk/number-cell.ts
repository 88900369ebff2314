import { format as applyFormat, getFormatInfo } from 'numfmt';
import type { TypedCell } from './table.js';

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

/** A number that is shown with nothing but thousands separators or decimals. */
const BARE_AMOUNT = /^[1-9]\d*(?=[,.])(,\d{3})*(\.0*)?$/;

/** Digits laid out as a phone number, a postcode or a tax number. */
const CODE = /^[+(]*\d[\d ()./-]*$/;

/** A spreadsheet keeps 15 digits, so a longer number has lost its last ones. */
const MAX_EXACT = 1e15;

/** A number that is shown with decimals is taken for an amount, unless it has at least seven digits. */
const MIN_CODE_WITH_DECIMALS = 1e6;

const DAYS_FROM_1900_TO_1904 = 1462;
/** 1 January 10000. From here on, a spreadsheet shows `####` for a date. */
const MAX_DATE_SERIAL = 2_958_466;

export function numberCell(value: number, format = 'General', date1904 = false): FormattedCell {
  if (isRounded(value)) return { text: value.toExponential(), value, format };
  const plain = String(value);
  if (format === 'General') return { text: plain, value, format };
  const { isDate, maxDecimals, scale } = getFormatInfo(withAllDigits(format));
  if (isDate) {
    if (value < 0 || value >= MAX_DATE_SERIAL) return { text: plain, value, format };
    if (DURATION.test(format)) return { text: show('[h]:mm:ss', value), value, format };
    if (value < 1) return { text: show('hh:mm:ss', value), value, format };
    const serial = value + (date1904 ? DAYS_FROM_1900_TO_1904 : 0);
    const text = show(Number.isInteger(serial) ? 'yyyy-mm-dd' : 'yyyy-mm-dd hh:mm:ss', serial);
    return { text, value: serial, format };
  }
  const shown = show(Number.isInteger(value) ? withAllDigits(format) : format, value);
  if (BARE_AMOUNT.test(shown) && Number(shown.replaceAll(',', '')) === value)
    return { text: plain, value, format };
  const isCode =
    Number.isInteger(value) && value >= 0 && maxDecimals === 0 && scale === 1 && CODE.test(shown);
  return { text: isCode ? shown : plain, shown, value, format };
}

/** Whether a cell holds a date, a time or an amount, whose digits could be misread as an identifier. */
export function isQuantity({ value, format = 'General' }: TypedCell): boolean {
  if (typeof value !== 'number') return false;
  if (value < 0 || !Number.isInteger(value)) return true;
  const { isDate, maxDecimals, scale, type } = getFormatInfo(withAllDigits(format));
  return (
    isDate || type === 'scientific' || scale !== 1 || (maxDecimals > 0 && value < MIN_CODE_WITH_DECIMALS)
  );
}

/** Whether a cell's value is a number with more digits than a spreadsheet keeps. */
export function isRounded(value: TypedCell['value']): boolean {
  return typeof value === 'number' && Math.abs(value) >= MAX_EXACT;
}

/** `General` and `@` would show a number of 12 digits with an exponent. In quotes or after `\`, they are text. */
function withAllDigits(format: string): string {
  return format.replace(/^((?:"[^"]*"|\\.|[^;"\\])*?)(?:General|@)/i, (_, before: string) => `${before}0`);
}

export function show(format: string, value: number | string): string {
  return applyFormat(format, value, { throws: false, invalid: String(value), dateSpanLarge: false }).trim();
}
