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
