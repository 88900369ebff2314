import { epochMs, fromEpochMs, NOW, sql, type Sql } from '../../shared/mysql/sql.js';
import { timeOfUuid } from '../../shared/mysql/uuid.js';
import type { EntryKind } from './billing.entities.js';
import type { Micros } from './money.js';

export interface Entry {
  accountId: number;
  kind: EntryKind;
  /** Negative for a charge. */
  amount: Micros;
  reference: string;
  product?: string;
  cached?: boolean;
  idempotencyKey?: Buffer;
  /** For a charge: how long its key lasts from its first use. */
  retentionMs?: number;
  /** For an adjustment. */
  reason?: string;
}

interface Usage {
  accountId: number;
  product: string;
  calls: number;
  cacheHits: number;
  charged: Micros;
  refunded: Micros;
}

/** One time for the entries and their day's usage, taken once the accounts are locked. */
const AT = fromEpochMs(sql`@posted_ms`);

/**
 * The statements that add entries to the ledger and to the day's usage. The accounts must be locked and
 * include the entries already: each entry's number and balance are counted back from its account's row.
 */
export function appendEntries(posted: readonly Entry[]): Sql[] {
  const entries = [
    sql`SET @posted_ms=${epochMs(NOW)}`,
    sql`
      INSERT INTO ledger
        (account_id, number, kind, amount, balance_after, reference, product, cached, idempotency_key, kept_until, created_at, reason)
      SELECT a.id, a.entries-e.later_entries, e.kind, e.amount, a.balance-e.later_amount, e.reference, e.product, e.cached,
        UNHEX(NULLIF(e.key_hex,'')), ${fromEpochMs(sql`LEAST(e.started_ms,@posted_ms)+NULLIF(e.retention_ms,0)`)}, ${AT},
        IF(LENGTH(e.reason)>0,e.reason,NULL)
      FROM JSON_TABLE(CONVERT(${JSON.stringify(rowsOf(posted))} USING utf8mb4), '$[*]' COLUMNS (
        account_id BIGINT PATH '$[0]', later_entries INT PATH '$[1]', later_amount BIGINT PATH '$[2]',
        kind VARCHAR(16) PATH '$[3]', amount BIGINT PATH '$[4]', reference VARCHAR(191) CHARSET utf8mb4 PATH '$[5]',
        product VARCHAR(64) CHARSET utf8mb4 PATH '$[6]', cached INT PATH '$[7]', key_hex VARCHAR(382) CHARSET ascii PATH '$[8]',
        started_ms BIGINT PATH '$[9]', retention_ms BIGINT PATH '$[10]', reason VARCHAR(191) CHARSET utf8mb4 PATH '$[11]'
      )) e STRAIGHT_JOIN accounts a FORCE INDEX (PRIMARY) ON a.id=e.account_id`,
  ];

  const usage = sumUsage(posted).map(
    ({ accountId, product, calls, cacheHits, charged, refunded }) =>
      sql`(${accountId},DATE(${AT}),${product},${calls},${cacheHits},${charged},${refunded})`,
  );
  if (usage.length === 0) return entries;
  const sums = sql`
    INSERT INTO daily_usage (account_id, day, product, calls, cache_hits, charged, refunded) VALUES ${usage}
    ON DUPLICATE KEY UPDATE calls=calls+VALUES(calls), cache_hits=cache_hits+VALUES(cache_hits),
      charged=charged+VALUES(charged), refunded=refunded+VALUES(refunded)`;
  return [...entries, sums];
}

/** Servers differ in how they read a JSON null or a large number, so there are none. */
function rowsOf(posted: readonly Entry[]): unknown[][] {
  const later = new Map<number, { entries: number; amount: Micros }>();
  const rows = posted.toReversed().map((entry) => {
    const {
      accountId,
      kind,
      amount,
      reference,
      product = '',
      cached = false,
      retentionMs = 0,
      reason = '',
    } = entry;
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
      reason.toWellFormed(),
    ];
  });
  return rows.reverse();
}

function sumUsage(posted: readonly Entry[]): Usage[] {
  const sums = new Map<string, Usage>();
  for (const entry of posted) {
    const { accountId, kind, amount, product, cached } = entry;
    if (product === undefined) continue;
    const name = `${accountId} ${product}`;
    const sum = sums.get(name) ?? { accountId, product, calls: 0, cacheHits: 0, charged: 0n, refunded: 0n };
    sums.set(name, sum);
    if (kind === 'refund') {
      sum.refunded += amount;
    } else {
      sum.calls++;
      sum.cacheHits += Number(cached);
      sum.charged -= amount;
    }
  }
  return [...sums.values()];
}
