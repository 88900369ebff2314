import { isBulkKey } from '../../shared/bulk-key.js';
import { datetime, sql, type Sql } from '../../shared/mysql/sql.js';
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

export interface PostedEntry {
  entry: Entry;
  number: bigint;
  balanceAfter: Micros;
}

interface Usage {
  accountId: number;
  product: string;
  calls: number;
  cacheHits: number;
  charged: Micros;
  refunded: Micros;
}

/** The statements that add entries to the ledger and to the day's usage, under their accounts' locks. */
export function appendEntries(posted: readonly PostedEntry[], nowMs: number): Sql[] {
  const at = datetime(nowMs);
  const rows = posted.map(({ entry, number, balanceAfter }) => {
    const { accountId, kind, amount, reference, product = '', cached = false, reason = null } = entry;
    const key = keyToKeep(entry);
    const keptUntil = entry.retentionMs
      ? datetime(Math.min(timeOfUuid(reference), nowMs) + entry.retentionMs)
      : null;
    return sql`(${accountId},${number},${kind},${amount},${balanceAfter},${reference},${product},${cached},${key},${keptUntil},${at},${reason})`;
  });
  const entries = sql`
    INSERT INTO ledger
      (account_id, number, kind, amount, balance_after, reference, product, cached, idempotency_key, kept_until, created_at, reason)
    VALUES ${rows}`;

  const usage = sumUsage(posted).map(
    ({ accountId, product, calls, cacheHits, charged, refunded }) =>
      sql`(${accountId},DATE(${at}),${product},${calls},${cacheHits},${charged},${refunded})`,
  );
  if (usage.length === 0) return [entries];
  const sums = sql`
    INSERT INTO daily_usage (account_id, day, product, calls, cache_hits, charged, refunded) VALUES ${usage}
    ON DUPLICATE KEY UPDATE calls=calls+VALUES(calls), cache_hits=cache_hits+VALUES(cache_hits),
      charged=charged+VALUES(charged), refunded=refunded+VALUES(refunded)`;
  return [entries, sums];
}

/** The ledger lasts for good, and the keys of `bulk` are made from identifiers. */
function keyToKeep({ idempotencyKey }: Entry): Buffer | null {
  return idempotencyKey && !isBulkKey(idempotencyKey.toString('latin1')) ? idempotencyKey : null;
}

function sumUsage(posted: readonly PostedEntry[]): Usage[] {
  const sums = new Map<string, Usage>();
  for (const { entry } of posted) {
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
