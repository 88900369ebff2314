import { sql, type Sql } from '../../shared/mysql/sql.js';
import type { KeyUsageDto } from './billing.dto.js';
import type { Entry } from './ledger.js';
import { formatMoney, sumMoney } from './money.js';
import { within, type Period } from './period.js';

export const SUM_COLUMNS = ['calls', 'cache_hits', 'charged', 'refunded', 'spend'] as const;

export type UsageSums = Record<'calls' | 'cacheHits' | 'charged' | 'refunded', bigint>;

/** The sums of a product, or else of an API key. The driver gives them as text. */
export type UsageRow = Record<keyof UsageSums, string> & {
  day: string | null;
  product: string | null;
  keyId: number | null;
  keyName: string | null;
  hint: string | null;
};

export const noUsage = (): UsageSums => ({ calls: 0n, cacheHits: 0n, charged: 0n, refunded: 0n });

export function countEntry(
  sums: UsageSums,
  { kind, amount, cached }: Pick<Entry, 'kind' | 'amount' | 'cached'>,
): void {
  if (kind === 'refund') {
    sums.refunded += amount;
  } else {
    sums.calls++;
    sums.charged -= amount;
    if (cached) sums.cacheHits++;
  }
}

/** The sums of `rows`, less those of `without`. */
export function sumUsage(rows: readonly UsageRow[], without: readonly UsageRow[] = []) {
  const sum = (column: keyof UsageSums) =>
    sumMoney(rows.map((row) => BigInt(row[column]))) - sumMoney(without.map((row) => BigInt(row[column])));
  const [charged, refunded] = [sum('charged'), sum('refunded')];
  return {
    calls: Number(sum('calls')),
    cache_hits: Number(sum('cacheHits')),
    charged: formatMoney(charged),
    refunded: formatMoney(refunded),
    spend: formatMoney(charged - refunded),
  };
}

/**
 * Selects `UsageRow`s with their `account_id` from the daily sums, so its cost does not grow with the ledger.
 * It is one statement, so the products and the keys agree beside any traffic.
 */
export function selectUsage(accountIds: readonly number[], period: Period | undefined, byDay: boolean): Sql {
  const sums = sql`SUM(calls) calls, SUM(cache_hits) cacheHits, SUM(charged) charged, SUM(refunded) refunded`;
  const where = sql`u.account_id IN (${accountIds}) AND ${period ? within(period) : true}`;
  return sql`
    SELECT account_id, ${byDay ? sql`CAST(day AS CHAR)` : null} day, product, NULL keyId, NULL keyName, NULL hint, ${sums}
    FROM daily_usage u FORCE INDEX (PRIMARY) WHERE ${where} GROUP BY account_id, ${byDay ? sql`u.day,` : sql``} product
    UNION ALL SELECT u.account_id, NULL, NULL, api_key_id, MAX(name), MAX(hint), ${sums}
    FROM daily_key_usage u FORCE INDEX (PRIMARY) LEFT JOIN api_keys k ON k.id=api_key_id
    WHERE ${where} GROUP BY u.account_id, api_key_id`;
}

/** One account's usage by API key. A last row has what no key accounts for, if there is any. */
export function usageByKey(rows: readonly UsageRow[]): KeyUsageDto[] {
  const ofKeys = rows.filter(({ keyId }) => keyId !== null);
  const rest = sumUsage(
    rows.filter(({ product }) => product !== null),
    ofKeys,
  );
  return [
    ...ofKeys.map((row) => ({
      api_key_id: String(row.keyId),
      name: row.keyName,
      ends_with: row.hint,
      ...sumUsage([row]),
    })),
    ...(rest.calls > 0 || rest.refunded !== '0'
      ? [{ api_key_id: null, name: null, ends_with: null, ...rest }]
      : []),
  ];
}
