import { countDown, isDayOfYear, stdnum, twoDigitsAt, weightedSum } from './check-digits.js';
import type { VatRule } from './vat-rules.js';

/** By country. In most, `others` holds the identity card's number, which people give in place of a tax number. */
export const LATIN_AMERICAN_RULES: Record<string, VatRule> = {
  // CUIT and CUIL.
  AR: {
    shape: /^\d{11}$/,
    parts: /^(?:2[0347]|3[034]|5[015])/,
    check: stdnum('AR', 'cuit'),
    others: /^(?:\d{7,8}|2[56]\d{9})$/,
  },
  // CPF, and CNPJ, which may have letters since July 2026. Eight digits are a CNPJ without its branch, and
  // nine an RG. One digit repeated passes the check, but is what people type when they have no CPF to give.
  BR: {
    shape: /^(?:\d{11}|[A-Z\d]{12}\d\d)$/,
    parts: /^(?!(\d)\1{10}$|0{12})/,
    check: (number) => stdnum('BR', number.length === 11 ? 'cpf' : 'cnpj')(number),
    others: /^(?:\d{8,9}|([1-9])\1{10})$/,
  },
  // RUT. With eight digits or fewer, the check digit may have been left out.
  CL: {
    shape: /^\d{7,8}[\dK]$/,
    letters: /^\d+K$/,
    check: stdnum('CL', 'rut'),
    others: /^(?:\d{7,8}|\d{6}K)$/,
  },
  // NIT, which is often written without its check digit. Only a company's, of ten digits, is sure to have it.
  CO: { shape: /^\d{8,16}$/, check: stdnum('CO', 'nit'), others: /^(?![89]\d{9})\d{5,10}$/ },
  // RFC. The tax office has issued many whose check digit is wrong, so only the date is checked.
  MX: {
    shape: /^(?:[A-ZÑ&]{3,4}\d{6}[A-Z\d]{3}|[A-ZÑ&]{4}\d{6})$/,
    parts: { test: hasMexicanDate },
    others: /^[A-Z]{4}\d{6}[HMX][A-Z]{5}[A-Z\d]\d$/,
  },
  // RUC.
  PE: {
    shape: /^\d{11}$/,
    parts: /^(?:1[057]|20)/,
    check: stdnum('PE', 'ruc'),
    others: /^(?:\d{8}|16\d{9})$/,
  },
  // RUT: an office, a serial number, 001 and the check digit.
  UY: {
    shape: /^\d{12}$/,
    parts: /^(?:0[1-9]|1\d|2[0-2])(?!0{6})\d{6}001/,
    // stdnum lacks office 22.
    check: (number) => weightedSum(number, [...countDown(4), ...countDown(9), 1]) % 11 === 0,
    others: /^(?:\d{7,8}|\d{8}00[2-9]\d)$/,
  },
};

function hasMexicanDate(number: string): boolean {
  const year = number.search(/\d/);
  return isDayOfYear(twoDigitsAt(number, year + 2), twoDigitsAt(number, year + 4));
}
