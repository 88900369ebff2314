import type { Database } from '../../shared/mysql/database.js';
import { sql } from '../../shared/mysql/sql.js';
import { formatMoney, sumMoney } from './money.js';

export const USAGE_COLUMNS = [
  'day',
  'product',
  'calls',
  'cache_hits',
  'charged',
  'refunded',
  'spend',
] as const;

type Sums = Record<'calls' | 'cacheHits' | 'charged' | 'refunded', string>;

/** UTC days, as YYYY-MM-DD. Both are included. */
export interface Period {
  from: string;
  to: string;
}

function total(rows: readonly Sums[]) {
  const sum = (column: keyof Sums) => sumMoney(rows.map((row) => BigInt(row[column])));
  const [charged, refunded] = [sum('charged'), sum('refunded')];
  return {
    calls: Number(sum('calls')),
    cache_hits: Number(sum('cacheHits')),
    charged: formatMoney(charged),
    refunded: formatMoney(refunded),
    spend: formatMoney(charged - refunded),
  };
}

/** Reads the sums that each charge keeps up, so its cost does not grow with the ledger. */
export async function readUsage(database: Database, accountId: number, { from, to }: Period) {
  const rows = await database.rows<Sums & { dayText: string; product: string }>(sql`
    SELECT CAST(day AS CHAR) dayText, product, calls, cache_hits cacheHits, charged, refunded FROM daily_usage
    WHERE account_id=${accountId} AND day BETWEEN DATE(${dayNumber(from)}) AND DATE(${dayNumber(to)})
    ORDER BY day, product`);
  return {
    usage: rows.map((row) => ({ day: row.dayText, product: row.product, ...total([row]) })),
    total: total(rows),
  };
}

function dayNumber(day: string): number {
  return Number(day.replaceAll('-', ''));
}
