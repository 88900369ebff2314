import { EUROPEAN_RULES } from './vat-europe.js';
import { LATIN_AMERICAN_RULES } from './vat-latin-america.js';

/** How one country writes its VAT or tax numbers. Every member sees the number without its prefix. */
export interface VatRule {
  /** The right length, with letters and digits in the right places. */
  shape: RegExp;
  /** Where letters may stand in a number of the wrong length. Any others are text that we cannot read. */
  letters?: RegExp;
  /** The values that its parts may take, such as a date or a tax office. */
  parts?: { test(number: string): boolean };
  /** Absent where no check digit is published, or where real numbers fail it. */
  check?: (number: string) => boolean;
  /** Numbers that may be real though they break the rule: other national numbers, and rare ranges. */
  others?: RegExp;
}

const RULES = new Map(Object.entries({ ...EUROPEAN_RULES, ...LATIN_AMERICAN_RULES }));

/** `unsupported_country` and `unsupported_kind` say that we cannot tell. The others are certain. */
export type VatProblem =
  'unsupported_country' | 'unsupported_kind' | 'invalid_length' | 'invalid_format' | 'invalid_checksum';

export function hasVatRules(prefix: string): boolean {
  return RULES.has(prefix);
}

/** Whether the number, given without its prefix, has the right length and its letters in the right places. */
export function hasVatShape(prefix: string, number: string): boolean {
  return RULES.get(prefix)?.shape.test(number) ?? false;
}

/** Whether the text can only be an attempt at one of the country's numbers, whatever its length. */
export function resemblesVat(prefix: string, number: string): boolean {
  const rule = RULES.get(prefix);
  return [/^\d+$/, rule?.shape, rule?.letters, rule?.others].some((pattern) => pattern?.test(number));
}

/** Why a number, given without its prefix, is not known to be well formed; undefined if it is. */
export function vatProblem(prefix: string, number: string): VatProblem | undefined {
  const rule = RULES.get(prefix);
  if (!rule) return 'unsupported_country';
  let problem: VatProblem | undefined;
  if (!rule.shape.test(number)) problem = 'invalid_length';
  else if (rule.parts?.test(number) === false) problem = 'invalid_format';
  else if (rule.check?.(number) === false) problem = 'invalid_checksum';
  return problem && rule.others?.test(number) ? 'unsupported_kind' : problem;
}
