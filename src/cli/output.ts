import Table from 'cli-table3';

type Cell = string | number | boolean | null | undefined;

/** A line that is not a string is left out. */
export type Line = string | false | undefined;

export interface OutputOptions {
  json?: true;
}

/** What can move the cursor, change the terminal, or reorder or hide the text around it. */
const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** Escapes as JSON does, so it can also be applied to JSON text. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (sign) => `\\u${sign.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

export function printableLines(lines: Line[]): string {
  return lines.flatMap((line) => (typeof line === 'string' ? printable(line) : [])).join('\n');
}

/** Laying out takes time that grows with the square of the rows, so a long table comes in parts. */
const ROWS_PER_TABLE = 100;

/** `align` is for every column but the first. */
export function table(head: string[], rows: Cell[][], align: 'left' | 'right' = 'left'): string[] {
  const colAligns = head.map((_, column) => (column === 0 ? 'left' : align));
  const lines: string[] = [];
  for (let start = 0; start < rows.length; start += ROWS_PER_TABLE) {
    const part = new Table({ head, colAligns, style: { head: [], border: [], compact: true } });
    for (const row of rows.slice(start, start + ROWS_PER_TABLE)) {
      part.push(row.map((cell) => printable(String(cell ?? ''))));
    }
    lines.push(...part.toString().split('\n'));
  }
  return lines;
}

/** Prints `value` as JSON if that was asked for, and otherwise the lines that describe it. */
export function print<T>({ json }: OutputOptions, value: T, describe: (value: T) => Line[]): void {
  console.log(printableLines(json ? [JSON.stringify(value)] : describe(value)));
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`;
}

/** The line for a search that had to skip records, or false if it skipped none. */
export function describeUnreadable(count: number): string | false {
  return (
    count > 0 &&
    `${counted(count, 'record')} could not be read. Run this again with every key in ENCRYPTION_KEYS.`
  );
}
