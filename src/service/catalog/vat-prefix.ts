import { countryCode } from './country-code.js';
import { IdentifierError } from './identifier-error.js';
import { vatProblem } from './vat-rules.js';

/** Leading characters that people, old records and spreadsheets leave out. */
const SHORT_FORMS: Record<string, { pattern: RegExp; length: number; fill: string }> = {
  AT: { pattern: /^\d{8}$/, length: 9, fill: 'U' },
  BE: { pattern: /^\d{9}$/, length: 10, fill: '0' },
  CH: { pattern: /^\d{9}$/, length: 10, fill: 'E' },
  EL: { pattern: /^\d{8}$/, length: 9, fill: '0' },
  NL: { pattern: /^\d{7,8}B\d\d$/, length: 12, fill: '0' },
};

/** One way to read a text as a VAT number. */
export interface Reading {
  prefix: string;
  number: string;
  /** The text had no prefix, so the caller's country gave it. */
  bare: boolean;
}

/** The prefix that two capitals stand for, if any. Greece's is EL, and that of the EU's one-stop shop is EU. */
export function asPrefix(code: string): string | undefined {
  const country = code === 'EU' ? code : countryCode(code);
  return country === 'GR' ? 'EL' : country;
}

export function isValid({ prefix, number }: Reading): boolean {
  return vatProblem(prefix, number) === undefined;
}

/** Takes the first two letters as the prefix. */
export function readPrefixed(text: string): Reading | undefined {
  const prefix = asPrefix(text.slice(0, 2));
  return prefix ? { prefix, number: restore(prefix, text.slice(2), false), bare: false } : undefined;
}

/** Takes the whole text as a number of the caller's country. */
export function readBare(text: string, prefix: string | undefined): Reading | undefined {
  return prefix ? { prefix, number: restore(prefix, text, true), bare: true } : undefined;
}

/** A spreadsheet drops leading zeros only where there is no prefix. */
function restore(prefix: string, number: string, bare: boolean): string {
  if (prefix === 'IT' && bare && /^\d{8,10}$/.test(number)) return number.padStart(11, '0');
  if (prefix === 'BR' && (bare ? /^\d{3,13}$/ : /^\d{12,13}$/).test(number)) return restoreBrazilian(number);
  const short = SHORT_FORMS[prefix];
  return short?.pattern.test(number) ? number.padStart(short.length, short.fill) : number;
}

/** Zeros are put back only where the two check digits confirm them. */
function restoreBrazilian(number: string): string {
  if (!vatProblem('BR', number)) return number;
  const cpf = number.length >= 9 ? [number.padStart(11, '0')] : [];
  // Digits that could be a mistyped CPF must also end in a low branch number, as nearly every CNPJ does.
  const hasLowBranch = Number(number.slice(-6, -2)) < 100;
  const cnpj = number.length >= 12 || hasLowBranch ? [number.padStart(14, '0')] : [];
  const confirmed = [...cpf, ...cnpj].filter((padded) => !vatProblem('BR', padded));
  if (confirmed.length < 2) return confirmed[0] ?? number;
  throw new IdentifierError('identifier reads both as a CPF and as a CNPJ: send it with its leading zeros');
}
