import { fromNow, NOW, sql, type Sql } from '../../shared/mysql/sql.js';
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
  /** For a charge: its key lasts at least this long after the first attempt began. */
  retentionMs?: number;
}

/** The width of a number in `@ends`. */
const DIGITS = 20;

/** Reads each account's last entry number and balance into variables, and gives the expressions for those two. */
function readEnds(ids: number[]): [assignments: Sql, ends: (readonly [number: Sql, balance: Sql])[]] {
  const accounts = sql`accounts FORCE INDEX (PRIMARY) WHERE id IN (${ids})`;
  if (ids.length === 1)
    return [
      sql`@entries=(SELECT entries FROM ${accounts}), @balance=(SELECT balance FROM ${accounts})`,
      [[sql`@entries`, sql`@balance`]],
    ];
  // Subqueries for each of many accounts would cost more than their entries, so one string holds all the numbers.
  const numberAt = (index: number) => sql`CAST(MID(@ends,${DIGITS * index + 1},${DIGITS}) AS SIGNED)`;
  return [
    sql`@ends=(
      SELECT GROUP_CONCAT(LPAD(entries,${DIGITS},'0'),LPAD(balance,${DIGITS},'0') ORDER BY id SEPARATOR '') FROM ${accounts})`,
    ids.map((_, index) => [numberAt(2 * index), numberAt(2 * index + 1)]),
  ];
}

/**
 * The statements that add entries to the ledger and to the day's usage, under one date. They must follow the UPDATE of
 * these accounts, because each entry's number and balance are counted back from its account's row. The caller must
 * first send `assignments` in a SET, which gives values to the variables that they use.
 */
export function appendEntries(posted: readonly Entry[]): [assignments: Sql, ...statements: Sql[]] {
  const ids = [...new Set(posted.map(({ accountId }) => accountId))].sort((a, b) => a - b);
  const [assignments, ends] = readEnds(ids);
  const sums = new Map(ids.map((id, index) => [id, { end: ends[index]!, entries: 0, amount: 0n }]));
  const rows = posted.toReversed().map((entry) => {
    const { accountId, kind, amount, reference, product = '', cached = false } = entry;
    const { idempotencyKey = null, reason = null, apiKeyId = null, vendor = null } = entry;
    const later = sums.get(accountId)!;
    const number = sql`${later.end[0]}-${later.entries++}`;
    const balance = sql`${later.end[1]}+${-later.amount}`;
    later.amount += amount;
    return sql`(${accountId},${number},${kind},${amount},${balance},${reference},${product},${cached},${idempotencyKey},${keptUntil(entry)},@at,${reason},${apiKeyId},${vendor})`;
  });
  return [
    sql`@at=${NOW}, ${assignments}`,
    sql`
      INSERT INTO ledger
        (account_id, number, kind, amount, balance_after, reference, product, cached, idempotency_key, kept_until, created_at, reason, api_key_id, vendor)
      VALUES ${rows.reverse()}`,
    ...addUsage(sql`daily_usage`, sql`product`, posted, (entry) => entry.product),
    ...addUsage(sql`daily_key_usage`, sql`api_key_id`, posted, (entry) => entry.apiKeyId),
  ];
}

/** An execution's id holds its start time by an instance's clock, so this takes its age and not that time. */
function keptUntil({ reference, retentionMs }: Entry): Sql | null {
  if (!retentionMs) return null;
  const ageMs = Math.max(0, Date.now() - timeOfUuid(reference));
  return fromNow(retentionMs - ageMs);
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
      sql`(${accountId},DATE(@at),${value},${calls},${cacheHits},${charged},${refunded})`,
  );
  return [
    sql`
      INSERT INTO ${table} (account_id, day, ${column}, calls, cache_hits, charged, refunded) VALUES ${rows}
      ON DUPLICATE KEY UPDATE calls=calls+VALUES(calls), cache_hits=cache_hits+VALUES(cache_hits),
        charged=charged+VALUES(charged), refunded=refunded+VALUES(refunded)`,
  ];
}
