import type { StoredEntry } from '../../billing/ledger-reader.js';
import type { AuditReport } from './report.js';

const MINUTE_MS = 60_000;

interface Group {
  firstEntry: number;
  lastEntry: number;
  unmatched: number;
}

const minuteOf = ({ keptUntilMs }: StoredEntry) => Math.floor(keptUntilMs / MINUTE_MS);

/**
 * A charge whose key has been removed from the ledger has nothing by which to look up its response. So these are counted in the
 * ledger and then counted off against the stored responses, grouped by the minute in which they expire.
 */
export class KeylessCharges {
  private readonly accounts = new Map<number, Map<number, Group>>();

  /** Takes an account's charges in order. */
  expect(charge: StoredEntry): void {
    const groups = this.accounts.get(charge.accountId) ?? new Map<number, Group>();
    const { firstEntry = charge.number, unmatched = 0 } = groups.get(minuteOf(charge)) ?? {};
    groups.set(minuteOf(charge), { firstEntry, lastEntry: charge.number, unmatched: unmatched + 1 });
    this.accounts.set(charge.accountId, groups);
  }

  /** Takes a charge whose response is stored. One that was made after the ledger was read does not count. */
  match(charge: StoredEntry): void {
    const group = this.accounts.get(charge.accountId)?.get(minuteOf(charge));
    if (group && !charge.idempotencyKey && charge.number <= group.lastEntry) group.unmatched--;
  }

  /** Passes over the groups whose keys may have expired by `horizonMs`. */
  finish(report: AuditReport, horizonMs: number): void {
    for (const [accountId, groups] of this.accounts) {
      for (const [minute, { firstEntry, lastEntry, unmatched }] of groups) {
        if (unmatched <= 0 || minute * MINUTE_MS <= horizonMs) continue;
        report.add(
          accountId,
          'charge',
          `entries ${firstEntry} to ${lastEntry} have no stored response for ${unmatched} of their charges without a key, so a retry would be charged again`,
        );
      }
    }
  }
}
