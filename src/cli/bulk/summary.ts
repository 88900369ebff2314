import type { RowResult, RowStatus } from './row-result.js';

const VERDICTS = { valid: 0, invalid: 0, risky: 0, unknown: 0, failed: 0 };

/** Counts what the output holds. */
export class Tally {
  readonly rows: Record<RowStatus, number> = { done: 0, inconclusive: 0, rejected: 0, pending: 0 };
  readonly verdicts: Record<string, typeof VERDICTS>;
  /** Results that came from the service's cache, and were billed. */
  cacheHits = 0;
  /** Rows that took an earlier run's or a duplicate row's answer, and cost nothing. */
  replays = 0;
  /** Why the first rejected row was, since the others often share its cause. */
  firstRejection: string | undefined;

  constructor(products: readonly string[]) {
    this.verdicts = Object.fromEntries(products.map((product) => [product, { ...VERDICTS }]));
  }

  get answered(): number {
    return this.rows.done + this.rows.inconclusive;
  }

  add({ status, results, replayed, note }: RowResult, rowNumber: number): void {
    this.rows[status]++;
    if (status === 'rejected') this.firstRejection ??= `row ${rowNumber}: ${note}`;
    if (replayed && results.length > 0) this.replays++;
    for (const result of results) {
      const counts = this.verdicts[result.product];
      if (counts) counts[result.verdict ?? result.status]++;
      if (result.cached) this.cacheHits++;
    }
  }
}

/** As `--json` prints it. */
export interface Summary {
  /** No row is pending. */
  complete: boolean;
  /** Why the job ended early. */
  stopped: string | null;
  /** The file that was written, unless the run got no further than the one before. */
  output: string | null;
  rows: Tally['rows'];
  verdicts: Tally['verdicts'];
  cache_hits: number;
  replays: number;
  /** What the ledger was charged for this run's answers. */
  spent: string;
  /** The most that calls whose answers never came can have cost besides. */
  unconfirmed: string;
  currency: string;
  first_rejection: string | null;
}
