import type { Micros } from '../../billing/money.js';
import type { Database } from '../../../shared/mysql/database.js';
import { epochMs, sql } from '../../../shared/mysql/sql.js';

export const DAY_MS = 86_400_000;

export interface UsageSums {
  calls: bigint;
  cacheHits: bigint;
  charged: Micros;
  refunded: Micros;
}

/** All of an account that changes in place, as it stood at one moment. */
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

export function usageName(dayNumber: number, product: string): string {
  return `${dayNumber} ${product}`;
}

type Row = Record<'a' | 'b' | 'c' | 'd' | 'e' | 'f', string> & { product: string | null };

/**
 * One statement sees one moment, with no lock and no long transaction. The ledger up to `lastEntry` never
 * changes after that, so it can be read at leisure.
 */
export async function takeSnapshot(database: Database, id: number): Promise<Snapshot> {
  const rows = await database.rows<Row>(sql`
    SELECT NULL product, balance a, held b, entries c,
      (SELECT COALESCE(MAX(number),0) FROM ledger WHERE account_id=${id}) d,
      (SELECT COUNT(*) FROM holds WHERE account_id=${id}) e,
      (SELECT COALESCE(SUM(amount),0) FROM holds WHERE account_id=${id}) f
    FROM accounts WHERE id=${id}
    UNION ALL
    SELECT product, calls, cache_hits, charged, refunded, ${epochMs(sql`day`)}, 0 FROM daily_usage WHERE account_id=${id}`);
  const usage = new Map<string, UsageSums>();
  for (const { product, a, b, c, d, e } of rows) {
    if (product === null) continue;
    const sums = { calls: BigInt(a), cacheHits: BigInt(b), charged: BigInt(c), refunded: BigInt(d) };
    usage.set(usageName(Number(e) / DAY_MS, product), sums);
  }
  const { a, b, c, d, e, f } = rows.find((row) => row.product === null)!;
  return {
    id,
    balance: BigInt(a),
    held: BigInt(b),
    entries: Number(c),
    lastEntry: Number(d),
    holds: Number(e),
    holdsSum: BigInt(f),
    usage,
  };
}
