import { Injectable } from '@nestjs/common';
import { Database } from '../../shared/mysql/database.js';
import type { Session } from '../../shared/mysql/session.js';
import { epochMs, joined, matchPairs, sql, type Sql } from '../../shared/mysql/sql.js';
import { DAY_MS } from '../../shared/time.js';
import type { LedgerEntryDto } from './billing.dto.js';
import { entriesAround, madeBefore } from './ledger-times.js';
import type { Entry } from './ledger.js';
import { formatMoney, type Micros } from './money.js';
import type { Period } from './period.js';

export interface LedgerFilter extends Partial<Period> {
  executionId?: string;
  key?: string;
}

export interface StoredEntry extends Required<Omit<Entry, 'retentionMs'>> {
  /** An account's numbers have no gaps, so a missing entry shows. */
  number: number;
  balanceAfter: Micros;
  createdAtMs: number;
  /** For a charge: its response can be replayed until then at least. */
  keptUntilMs: number;
}

/** The columns that the driver gives as text, bytes or 0 and 1. */
type Converted =
  'number' | 'amount' | 'balanceAfter' | 'reference' | 'cached' | 'createdAtMs' | 'keptUntilMs';

export async function selectEntries(
  session: Pick<Session, 'rows'>,
  index: Sql,
  where: Sql,
): Promise<StoredEntry[]> {
  const rows = await session.rows<Omit<StoredEntry, Converted> & Record<Converted, unknown>>(sql`
    SELECT account_id accountId, number, kind, amount, balance_after balanceAfter, reference, product, cached, reason,
      api_key_id apiKeyId, vendor,
      idempotency_key idempotencyKey, ${epochMs(sql`created_at`)} createdAtMs, ${epochMs(sql`kept_until`)} keptUntilMs
    FROM ledger FORCE INDEX (${index}) WHERE ${where}`);
  return rows.map((row) => ({
    ...row,
    number: Number(row.number),
    amount: BigInt(row.amount as string),
    balanceAfter: BigInt(row.balanceAfter as string),
    reference: String(row.reference),
    cached: row.cached === 1,
    createdAtMs: Number(row.createdAtMs),
    keptUntilMs: Number(row.keptUntilMs),
  }));
}

/** Every read is one short statement on an index, so none slows as the ledger grows. */
@Injectable()
export class LedgerReader {
  constructor(private readonly database: Database) {}

  /** Resolves to a function that reads the matching entries below a number, newest first. */
  async pages(accountId: number, { executionId, key, from, to }: LedgerFilter) {
    const tests = [sql`account_id=${accountId}`];
    if (executionId !== undefined)
      tests.push(sql`AND reference=${executionId} AND kind IN ('charge','refund')`);
    if (key !== undefined) tests.push(sql`AND idempotency_key=${key}`);
    if (from) {
      const startMs = Date.parse(from);
      tests.push(
        sql`AND number>${(await this.around(accountId, startMs)).first} AND NOT ${madeBefore(startMs)}`,
      );
    }
    if (to) {
      const endMs = Date.parse(to) + DAY_MS;
      tests.push(sql`AND number<=${(await this.around(accountId, endMs)).last} AND ${madeBefore(endMs)}`);
    }
    const index = executionId !== undefined ? sql`once` : key !== undefined ? sql`by_key` : sql`PRIMARY`;
    return (below: number, limit: number) => {
      const where = sql`${joined(tests, ' ')} AND number<${below} ORDER BY number DESC LIMIT ${limit}`;
      return selectEntries(this.database, index, where);
    };
  }

  /** Oldest first. */
  after(accountId: number, number: number, limit: number): Promise<StoredEntry[]> {
    const where = sql`account_id=${accountId} AND number>${number} ORDER BY number LIMIT ${limit}`;
    return selectEntries(this.database, sql`PRIMARY`, where);
  }

  /** The charges and refunds of some executions. */
  async ofExecutions(
    executions: readonly (readonly [accountId: number, id: string])[],
  ): Promise<StoredEntry[]> {
    if (executions.length === 0) return [];
    const matching = matchPairs([sql`account_id`, sql`reference`], executions, (pair) => pair);
    return selectEntries(this.database, sql`once`, sql`${matching} AND kind IN ('charge','refund')`);
  }

  /** The charges and refunds of every use of some keys. */
  async ofKeys(keys: readonly (readonly [accountId: number, key: Buffer])[]): Promise<StoredEntry[]> {
    const matching = matchPairs([sql`account_id`, sql`idempotency_key`], keys, (pair) => pair);
    return selectEntries(this.database, sql`by_key`, matching);
  }

  private async around(id: number, atMs: number) {
    const [account] = await this.database.rows<{ entries: string }>(
      sql`SELECT entries FROM accounts WHERE id=${id}`,
    );
    return (await entriesAround(this.database, [{ id, entries: Number(account?.entries ?? 0) }], atMs))[0]!;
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
    api_key_id: entry.apiKeyId?.toString() ?? null,
    reference: ofCall ? null : entry.reference,
    reason: entry.reason,
    created_at: new Date(entry.createdAtMs).toISOString(),
  };
}
