import type { RowResult, RowStatus } from './row-result.js';

const VERDICTS = { valid: 0, invalid: 0, risky: 0, unknown: 0, failed: 0 };

/** What a run did, under the names that `--json` prints. */
export class Summary {
  /** No row is pending or failed. */
  complete = false;
  /** Why the job ended early. */
  stopped: string | null = null;
  /** The file that was written, unless the run got no further than the one before. */
  output: string | null = null;
  readonly rows: Record<RowStatus, number> = { done: 0, inconclusive: 0, failed: 0, rejected: 0, pending: 0 };
  readonly verdicts: Record<string, typeof VERDICTS>;
  /** Results that came from the service's cache, and were billed. */
  cache_hits = 0;
  /** Rows that took an earlier run's or a duplicate row's answer, and cost nothing. */
  replays = 0;
  /** What the ledger was charged for this run's answers. */
  spent = '0';
  /** The most that calls whose answers never came can have cost besides. */
  unconfirmed = '0';
  /** Why the first rejected row was rejected, since the others often share its cause. */
  first_rejection: string | null = null;

  constructor(
    products: readonly string[],
    readonly currency: string,
  ) {
    this.verdicts = Object.fromEntries(products.map((product) => [product, { ...VERDICTS }]));
  }

  add({ status, results, replayed, note }: RowResult, rowNumber: number): void {
    this.rows[status]++;
    if (status === 'rejected') this.first_rejection ??= `row ${rowNumber}: ${note}`;
    if (replayed && results.length > 0) this.replays++;
    for (const result of results) {
      const counts = this.verdicts[result.product];
      if (counts) counts[result.verdict ?? result.status]++;
      if (result.cached) this.cache_hits++;
    }
  }
}
