import type { Database } from '../../../shared/mysql/database.js';
import { epochMs, sql } from '../../../shared/mysql/sql.js';
import type { Micros } from '../../billing/money.js';
import type { UsageSums } from '../../billing/usage.js';
import { dayAt, type Day } from '../../platform/days.js';
import { usageSumsOf } from '../usage-sums.js';

/** An account's mutable figures, all read at one moment. */
export interface Snapshot {
  id: number;
  balance: Micros;
  held: Micros;
  entries: number;
  lastEntry: number;
  holds: number;
  holdsSum: Micros;
  /** By `usageName`. */
  usage: Map<string, UsageSums>;
}

export function usageName(day: Day, product: string): string {
  return `${day} ${product}`;
}

type Figure = 'balance' | 'held' | 'entries' | 'lastEntry' | 'holds' | 'holdsSum';

/** The account's figures, joined to each of its usage rows. With no usage, `product` is null. */
type Row = Record<Figure | keyof UsageSums | 'dayMs', string> & { product: string | null };

/**
 * One statement sees one moment, with no lock and no long transaction. The ledger up to `lastEntry` never
 * changes after that, so it can be read later.
 */
export async function takeSnapshot(database: Database, id: number): Promise<Snapshot> {
  const rows = await database.rows<Row>(sql`
    SELECT balance, held, entries,
      (SELECT COALESCE(MAX(number),0) FROM ledger WHERE account_id=${id}) lastEntry,
      (SELECT COUNT(*) FROM holds WHERE account_id=${id}) holds,
      (SELECT COALESCE(SUM(amount),0) FROM holds WHERE account_id=${id}) holdsSum,
      product, ${epochMs(sql`day`)} dayMs, calls, cache_hits cacheHits, charged, refunded
    FROM accounts LEFT JOIN daily_usage ON daily_usage.account_id=accounts.id WHERE accounts.id=${id}`);
  const usage = new Map<string, UsageSums>();
  for (const row of rows)
    if (row.product !== null) usage.set(usageName(dayAt(Number(row.dayMs)), row.product), usageSumsOf(row));
  const { balance, held, entries, lastEntry, holds, holdsSum } = rows[0]!;
  return {
    id,
    balance: BigInt(balance),
    held: BigInt(held),
    entries: Number(entries),
    lastEntry: Number(lastEntry),
    holds: Number(holds),
    holdsSum: BigInt(holdsSum),
    usage,
  };
}
