import { Injectable } from '@nestjs/common';
import { IdempotencyService } from '../../../index.js';
import { Database } from '../../../shared/mysql/database.js';
import { sql } from '../../../shared/mysql/sql.js';
import { AccountsService } from '../../accounts/accounts.service.js';
import { LedgerReader, type StoredEntry } from '../../billing/ledger-reader.js';
import { keyPages } from '../../verification/stored-verification.js';
import { databaseTimeMs } from '../database-time.js';
import { checkBooks } from './books-check.js';
import { AuditReport } from './report.js';
import { chargeProblem, responseProblem } from './response-check.js';

const CHUNK = 1000;

/** `kept_until` may be this late, since it rests on several clocks and on a statement that may have waited. */
const CLOCK_MARGIN_MS = 60_000;

const quoteKey = (key: Buffer | string) => JSON.stringify(String(key));

/** A set of ledger entries that takes one bit for each, since there may be many millions. */
class EntrySet {
  private readonly chunks = new Map<string, bigint>();

  add(entry: StoredEntry): void {
    const { chunk, bits, bit } = this.locate(entry);
    this.chunks.set(chunk, bits | bit);
  }

  has(entry: StoredEntry): boolean {
    const { bits, bit } = this.locate(entry);
    return (bits & bit) !== 0n;
  }

  private locate({ accountId, number }: StoredEntry) {
    const chunk = `${accountId} ${Math.floor(number / CHUNK)}`;
    return { chunk, bits: this.chunks.get(chunk) ?? 0n, bit: 1n << BigInt(number % CHUNK) };
  }
}

/**
 * Proves that balances, holds, ledger and stored responses agree. It takes no lock, so it can run beside traffic. A
 * response and its charges commit together, so once either has been read, a later read must find the other.
 */
@Injectable()
export class Auditor {
  constructor(
    private readonly accounts: AccountsService,
    private readonly database: Database,
    private readonly ledger: LedgerReader,
    private readonly idempotency: IdempotencyService,
  ) {}

  async audit(): Promise<AuditReport> {
    const report = new AuditReport();
    const accounts = await this.accounts.list({ select: { id: true, entries: true } });
    const answered = await this.checkResponses(report);
    const keptPastMs = (await databaseTimeMs(this.database)) + CLOCK_MARGIN_MS;
    for (const { id, entries } of accounts) {
      // A charge needs a response if it was made before the keys were read, and was to be kept until after that.
      const lacksResponse = (entry: StoredEntry) =>
        entry.kind === 'charge' &&
        entry.number <= entries &&
        entry.keptUntilMs > keptPastMs &&
        !answered.has(entry);
      await checkBooks(
        this.database,
        id,
        (last) => this.checkedEntries(id, last, lacksResponse, report),
        report,
      );
      report.checked.accounts++;
    }
    const orphans = await this.database.rows<{ id: number }>(sql`
      SELECT id FROM (
        SELECT DISTINCT account_id id FROM ledger UNION SELECT DISTINCT account_id FROM holds
        UNION SELECT DISTINCT account_id FROM daily_usage
      ) used WHERE id NOT IN (SELECT id FROM accounts) LIMIT ${CHUNK}`);
    for (const { id } of orphans) report.add(id, 'balance', 'the account is gone, but its books are not');
    return report;
  }

  /** Compares each stored response with its charges, and resolves to those charges. */
  private async checkResponses(report: AuditReport): Promise<EntrySet> {
    const answered = new EntrySet();
    for await (const page of keyPages(this.idempotency)) {
      // Another app may keep its keys in the same table, under scopes that are no account's.
      const keys = page.keys.filter(({ state, scope }) => state === 'completed' && /^\d{1,10}$/.test(scope));
      const chargesOf = await this.chargesOf(
        keys.map(({ scope, executionId }) => [Number(scope), executionId]),
      );
      for (const key of keys) {
        const charges = chargesOf(Number(key.scope), key.executionId);
        // A charge may have had its idempotency key removed. If it still has one, it must be this key.
        for (const charge of charges)
          if (charge.idempotencyKey?.equals(Buffer.from(key.key)) !== false) answered.add(charge);
        const problem = responseProblem(key, charges);
        if (problem)
          report.add(key.scope, 'response', `the response of the key ${quoteKey(key.key)} ${problem}`);
      }
      report.checked.responses += keys.length;
    }
    return answered;
  }

  /** Reads an account's entries up to `last`, and reports each that lacks its response or its charge. */
  private async *checkedEntries(
    id: number,
    last: number,
    lacksResponse: (entry: StoredEntry) => boolean,
    report: AuditReport,
  ): AsyncGenerator<StoredEntry> {
    for (let from = 0; from < last;) {
      const chunk = await this.ledger.after(id, from, CHUNK);
      const entries = chunk.filter(({ number }) => number <= last);
      yield* entries;
      await this.reportCharges(entries.filter(lacksResponse), report);
      await this.checkRefunds(entries, report);
      report.checked.entries += entries.length;
      from = chunk.at(-1)?.number ?? Infinity;
    }
  }

  private async reportCharges(charges: StoredEntry[], report: AuditReport): Promise<void> {
    const keys = await this.idempotency.inspectMany(
      // `inspectMany` would refuse a key that is missing or empty.
      charges.map(({ accountId, idempotencyKey: key }) => ({
        scope: accountId,
        key: key?.length ? key : '\0',
      })),
    );
    for (const [index, charge] of charges.entries()) {
      const key = charge.idempotencyKey
        ? `the key ${quoteKey(charge.idempotencyKey)}`
        : 'a call without a key';
      const problem = chargeProblem(charge, keys[index]);
      report.add(charge.accountId, 'charge', `entry ${charge.number} charged ${key}, which ${problem}`);
    }
  }

  private async checkRefunds(entries: StoredEntry[], report: AuditReport): Promise<void> {
    const refunds = entries.filter(({ kind }) => kind === 'refund');
    const chargesOf = await this.chargesOf(refunds.map(({ accountId, reference }) => [accountId, reference]));
    for (const { accountId, number, reference, product, amount } of refunds) {
      const charge = chargesOf(accountId, reference).find((each) => each.product === product);
      if (charge?.amount !== -amount)
        report.add(accountId, 'ledger', `entry ${number} is a refund that matches no charge`);
    }
  }

  private async chargesOf(calls: [accountId: number, id: string][]) {
    const charges = new Map<string, StoredEntry[]>();
    for (const entry of await this.ledger.ofExecutions(calls)) {
      const name = `${entry.accountId} ${entry.reference}`;
      if (entry.kind === 'charge') charges.set(name, [...(charges.get(name) ?? []), entry]);
    }
    return (accountId: number, id: string) => charges.get(`${accountId} ${id}`) ?? [];
  }
}
