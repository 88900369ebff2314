import Table from 'cli-table3';

export interface Spread {
  median: number;
  min: number;
  max: number;
}

export function spreadOf(values: number[]): Spread {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return {
    median: (sorted[Math.floor(middle)]! + sorted[Math.ceil(middle)]!) / 2,
    min: sorted[0]!,
    max: sorted.at(-1)!,
  };
}

export function figure(value: number): string {
  return value.toLocaleString('en-US', { maximumSignificantDigits: 3 });
}

export interface Goal {
  least?: number;
  most?: number;
}

/** Prints a figure, or the median and range of several, and how it stands against its goal. */
export function report(label: string, values: number | number[], { least, most }: Goal = {}): void {
  const { median, min, max } = spreadOf([values].flat());
  const range = Array.isArray(values) ? ` (${figure(min)} to ${figure(max)})` : '';
  const met = median >= (least ?? -Infinity) && median <= (most ?? Infinity);
  const bound = least === undefined ? `at most ${most}` : `at least ${least}`;
  const goal = (least ?? most) === undefined ? '' : `   goal ${bound}: ${met ? 'met' : 'MISSED'}`;
  console.log(`  ${label}: ${figure(median)}${range}${goal}`);
}

/** Fails the run unless the counts agree. */
export function reportEqual(label: string, counts: number[]): void {
  if (new Set(counts).size > 1) throw new Error(`Expected ${label}, but the counts are ${counts.join(', ')}`);
  report(label, counts[0]!);
}

export function printTable(head: string[], rows: (string | number)[][]): void {
  const table = new Table({ head, style: { head: [], border: [], compact: true } });
  table.push(...rows.map((row) => row.map((cell) => (typeof cell === 'number' ? figure(cell) : cell))));
  console.log(table.toString());
}
