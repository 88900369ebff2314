import { Injectable } from '@nestjs/common';
import { Database } from '../../shared/mysql/database.js';
import { epochMs, matchPairs, sql, type Sql } from '../../shared/mysql/sql.js';
import type { LedgerEntryDto } from './billing.dto.js';
import type { EntryKind } from './billing.entities.js';
import { formatMoney, type Micros } from './money.js';

/** An index on the key would slow every charge, so a key's entries are found by scanning this many at a time. */
const SCAN_ROWS = 50_000;

export interface StoredEntry {
  accountId: number;
  number: number;
  kind: EntryKind;
  amount: Micros;
  balanceAfter: Micros;
  reference: string;
  product: string;
  cached: boolean;
  idempotencyKey: Buffer | null;
  reason: string | null;
  createdAtMs: number;
  /** For a charge: its response can be replayed until then at least. */
  keptUntilMs: number;
}

type Row = Record<'number' | 'amount' | 'balanceAfter' | 'createdAtMs' | 'keptUntilMs', string> &
  Pick<StoredEntry, 'accountId' | 'kind' | 'product' | 'idempotencyKey' | 'reason'> & {
    reference: Buffer;
    cached: number;
  };

/** Every read is one short statement on an index, so none slows as the ledger grows. */
@Injectable()
export class LedgerReader {
  constructor(private readonly database: Database) {}

  /** Newest first. */
  before(accountId: number, number: number, limit: number): Promise<StoredEntry[]> {
    return this.select(
      sql`PRIMARY`,
      sql`account_id=${accountId} AND number<${number} ORDER BY number DESC LIMIT ${limit}`,
    );
  }

  /** Oldest first. */
  after(accountId: number, number: number, limit: number): Promise<StoredEntry[]> {
    return this.select(
      sql`PRIMARY`,
      sql`account_id=${accountId} AND number>${number} ORDER BY number LIMIT ${limit}`,
    );
  }

  /** The charges and refunds of some executions. */
  async ofExecutions(
    executions: readonly (readonly [accountId: number, id: string])[],
  ): Promise<StoredEntry[]> {
    if (executions.length === 0) return [];
    const matching = matchPairs([sql`account_id`, sql`reference`], executions, (pair) => pair);
    return this.select(sql`once`, sql`${matching} AND kind IN ('charge','refund')`);
  }

  /** The charges and refunds of every use of a key, oldest first. This reads the account's ledger from its end. */
  async ofKey(accountId: number, key: Buffer, mustStop = () => false): Promise<StoredEntry[]> {
    const [last] = await this.before(accountId, Number.MAX_SAFE_INTEGER, 1);
    const entries: StoredEntry[] = [];
    for (let to = last?.number ?? 0; to > 0 && !mustStop(); to -= SCAN_ROWS) {
      const range = sql`account_id=${accountId} AND number>${to - SCAN_ROWS} AND number<=${to}`;
      entries.unshift(
        ...(await this.select(sql`PRIMARY`, sql`${range} AND idempotency_key=${key} ORDER BY number`)),
      );
    }
    return entries;
  }

  private async select(index: Sql, where: Sql): Promise<StoredEntry[]> {
    const rows = await this.database.rows<Row>(sql`
      SELECT account_id accountId, number, kind, amount, balance_after balanceAfter, reference, product, cached, reason,
        idempotency_key idempotencyKey, ${epochMs(sql`created_at`)} createdAtMs, ${epochMs(sql`kept_until`)} keptUntilMs
      FROM ledger FORCE INDEX (${index}) WHERE ${where}`);
    return rows.map((row) => ({
      accountId: row.accountId,
      number: Number(row.number),
      kind: row.kind,
      amount: BigInt(row.amount),
      balanceAfter: BigInt(row.balanceAfter),
      reference: row.reference.toString(),
      product: row.product,
      cached: row.cached === 1,
      idempotencyKey: row.idempotencyKey,
      reason: row.reason,
      createdAtMs: Number(row.createdAtMs),
      keptUntilMs: Number(row.keptUntilMs),
    }));
  }
}

export function isOfCall({ kind }: StoredEntry): boolean {
  return kind === 'charge' || kind === 'refund';
}

/** An entry as the API and the commands show it. */
export function viewOfEntry(entry: StoredEntry): LedgerEntryDto {
  const ofCall = isOfCall(entry);
  return {
    number: entry.number,
    kind: entry.kind,
    amount: formatMoney(entry.amount),
    balance_after: formatMoney(entry.balanceAfter),
    product: ofCall ? entry.product : null,
    cached: entry.kind === 'charge' ? entry.cached : null,
    verification_id: ofCall ? entry.reference : null,
    idempotency_key: entry.idempotencyKey?.toString() ?? null,
    reference: ofCall ? null : entry.reference,
    reason: entry.reason,
    created_at: new Date(entry.createdAtMs).toISOString(),
  };
}
