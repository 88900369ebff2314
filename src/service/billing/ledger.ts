import { epochMs, fromEpochMs, NOW, sql, type Sql } from '../../shared/mysql/sql.js';
import { timeOfUuid } from '../../shared/mysql/uuid.js';
import type { Micros } from './money.js';
import { countEntry, noUsage, type UsageSums } from './usage.js';

export const ENTRY_KINDS = ['top_up', 'charge', 'refund', 'adjustment'] as const;
export type EntryKind = (typeof ENTRY_KINDS)[number];

/** Entries are only ever added, though erasing removes a key. */
export interface Entry {
  accountId: number;
  kind: EntryKind;
  /** Negative for a charge. */
  amount: Micros;
  /** The execution's id for a charge or a refund, and the operator's reference for any other entry. */
  reference: string;
  product?: string;
  cached?: boolean;
  idempotencyKey?: Buffer | null;
  /** The API key that made the call of a charge or a refund. */
  apiKeyId?: number | null;
  /** Who gave a charge's result, though it may have come from the cache. */
  vendor?: string | null;
  /** Why an adjustment was made. */
  reason?: string | null;
  /** For a charge: how long its key lasts from its first use. */
  retentionMs?: number;
}

/** An assignment for a SET that runs once the accounts are locked. It gives the entries and their day's usage one time. */
export const TAKE_TIME = sql`@posted_ms=${epochMs(NOW)}`;
const AT = fromEpochMs(sql`@posted_ms`);

/**
 * The statements that add entries to the ledger and to the day's usage. They follow `TAKE_TIME`. The accounts' rows must
 * be locked and updated for these entries, because each entry's number and balance are counted back from that row.
 */
export function appendEntries(posted: readonly Entry[]): Sql[] {
  return [
    sql`
      INSERT INTO ledger
        (account_id, number, kind, amount, balance_after, reference, product, cached, idempotency_key, kept_until, created_at, reason, api_key_id, vendor)
      SELECT a.id, a.entries-e.later_entries, e.kind, e.amount, a.balance-e.later_amount, e.reference, e.product, e.cached,
        UNHEX(NULLIF(e.key_hex,'')), ${fromEpochMs(sql`LEAST(e.started_ms,@posted_ms)+NULLIF(e.retention_ms,0)`)}, ${AT},
        IF(LENGTH(e.reason)>0,e.reason,NULL), NULLIF(e.api_key_id,0), NULLIF(e.vendor,'')
      FROM JSON_TABLE(CONVERT(${JSON.stringify(rowsOf(posted))} USING utf8mb4), '$[*]' COLUMNS (
        account_id BIGINT PATH '$[0]', later_entries INT PATH '$[1]', later_amount BIGINT PATH '$[2]',
        kind VARCHAR(16) PATH '$[3]', amount BIGINT PATH '$[4]', reference VARCHAR(191) CHARSET utf8mb4 PATH '$[5]',
        product VARCHAR(64) CHARSET utf8mb4 PATH '$[6]', cached INT PATH '$[7]', key_hex VARCHAR(382) CHARSET ascii PATH '$[8]',
        started_ms BIGINT PATH '$[9]', retention_ms BIGINT PATH '$[10]', reason VARCHAR(191) CHARSET utf8mb4 PATH '$[11]',
        api_key_id BIGINT PATH '$[12]', vendor VARCHAR(64) CHARSET utf8mb4 PATH '$[13]'
      )) e STRAIGHT_JOIN accounts a FORCE INDEX (PRIMARY) ON a.id=e.account_id`,
    ...addUsage(sql`daily_usage`, sql`product`, posted, (entry) => entry.product),
    ...addUsage(sql`daily_key_usage`, sql`api_key_id`, posted, (entry) => entry.apiKeyId),
  ];
}

/** MySQL and MariaDB read a JSON null or a large number differently, so the rows hold neither. */
function rowsOf(posted: readonly Entry[]): unknown[][] {
  const later = new Map<number, { entries: number; amount: Micros }>();
  const rows = posted.toReversed().map((entry) => {
    const { accountId, kind, amount, reference, product = '', cached = false, retentionMs = 0 } = entry;
    const after = later.get(accountId) ?? { entries: 0, amount: 0n };
    later.set(accountId, { entries: after.entries + 1, amount: after.amount + amount });
    return [
      accountId,
      after.entries,
      String(after.amount),
      kind,
      String(amount),
      reference.toWellFormed(),
      product,
      Number(cached),
      entry.idempotencyKey?.toString('hex') ?? '',
      retentionMs && timeOfUuid(reference),
      Math.round(retentionMs),
      entry.reason?.toWellFormed() ?? '',
      entry.apiKeyId ?? 0,
      entry.vendor ?? '',
    ];
  });
  return rows.reverse();
}

/** The statement that adds the entries to one table of daily sums, unless none of them has a value for its `column`. */
function addUsage(
  table: Sql,
  column: Sql,
  posted: readonly Entry[],
  valueOf: (entry: Entry) => string | number | null | undefined,
): Sql[] {
  const groups = new Map<string, [accountId: number, value: string | number, UsageSums]>();
  for (const entry of posted) {
    const value = valueOf(entry);
    if (!value) continue;
    const name = `${entry.accountId} ${value}`;
    if (!groups.has(name)) groups.set(name, [entry.accountId, value, noUsage()]);
    countEntry(groups.get(name)![2], entry);
  }
  if (groups.size === 0) return [];
  const rows = Array.from(
    groups.values(),
    ([accountId, value, { calls, cacheHits, charged, refunded }]) =>
      sql`(${accountId},DATE(${AT}),${value},${calls},${cacheHits},${charged},${refunded})`,
  );
  return [
    sql`
      INSERT INTO ${table} (account_id, day, ${column}, calls, cache_hits, charged, refunded) VALUES ${rows}
      ON DUPLICATE KEY UPDATE calls=calls+VALUES(calls), cache_hits=cache_hits+VALUES(cache_hits),
        charged=charged+VALUES(charged), refunded=refunded+VALUES(refunded)`,
  ];
}
