import validator from 'validator';

const ALIASES = new Map([
  ['UK', 'GB'],
  ['EL', 'GR'],
]);
/** Outside ISO 3166, but used by tax offices and numbering plans: Northern Ireland, Kosovo, and two islands. */
const OTHER_CODES = ['XI', 'XK', 'AC', 'TA'];

/** The country that two capitals stand for, if any. */
export function countryCode(code: string): string | undefined {
  return validator.isISO31661Alpha2(code) || OTHER_CODES.includes(code) ? code : ALIASES.get(code);
}
