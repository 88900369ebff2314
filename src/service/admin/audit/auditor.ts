import { Injectable } from '@nestjs/common';
import { AccountsService } from '../../accounts/accounts.service.js';
import { LedgerReader, type StoredEntry } from '../../billing/ledger-reader.js';
import { IdempotencyService } from '../../../index.js';
import { Database } from '../../../shared/mysql/database.js';
import { sql } from '../../../shared/mysql/sql.js';
import { allKeys } from '../../verification/stored-verification.js';
import { databaseTimeMs } from '../database-time.js';
import { BooksCheck } from './books-check.js';
import { KeylessCharges } from './keyless-charges.js';
import { AuditReport, quoteKey } from './report.js';
import { chargeProblem, responseProblem } from './response-check.js';
import { takeSnapshot } from './snapshot.js';

const CHUNK = 1000;

/** `kept_until` is computed from an instance's clock, which may be this far from the database's. */
const CLOCK_MARGIN_MS = 60_000;

function byExecution(entries: readonly StoredEntry[]): (accountId: number, id: string) => StoredEntry[] {
  const charges = new Map<string, StoredEntry[]>();
  for (const entry of entries) {
    if (entry.kind !== 'charge') continue;
    const name = `${entry.accountId} ${entry.reference}`;
    charges.set(name, [...(charges.get(name) ?? []), entry]);
  }
  return (accountId, id) => charges.get(`${accountId} ${id}`) ?? [];
}

/**
 * Proves that the books agree, beside traffic and without a lock. A response and its charges commit
 * together, so whichever is read first, the other must be there when it is read after.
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
    const keyless = new KeylessCharges();
    await this.checkAccounts(report, keyless);
    await this.checkResponses(report, keyless);
    keyless.finish(report, await this.horizonMs());
    return report;
  }

  private async checkAccounts(report: AuditReport, keyless: KeylessCharges): Promise<void> {
    for (const { id } of await this.accounts.list({ select: { id: true } }))
      await this.checkAccount(id, report, keyless);
    const orphans = await this.database.rows<{ id: number }>(sql`
      SELECT id FROM (
        SELECT DISTINCT account_id id FROM ledger UNION SELECT DISTINCT account_id FROM holds
        UNION SELECT DISTINCT account_id FROM daily_usage
      ) used WHERE id NOT IN (SELECT id FROM accounts) LIMIT ${CHUNK}`);
    for (const { id } of orphans) report.add(id, 'balance', 'the account is gone, but its books are not');
  }

  private async checkAccount(id: number, report: AuditReport, keyless: KeylessCharges): Promise<void> {
    const snapshot = await takeSnapshot(this.database, id);
    const books = new BooksCheck(snapshot, report);
    for (let from = 0; from < snapshot.lastEntry;) {
      const chunk = await this.ledger.after(id, from, CHUNK);
      const entries = chunk.filter(({ number }) => number <= snapshot.lastEntry);
      for (const entry of entries) books.add(entry);
      await Promise.all([this.checkCharges(entries, report, keyless), this.checkRefunds(entries, report)]);
      report.checked.entries += entries.length;
      from = chunk.at(-1)?.number ?? Infinity;
    }
    books.finish();
    report.checked.accounts++;
    report.checked.holds += snapshot.holds;
  }

  private async checkCharges(
    entries: StoredEntry[],
    report: AuditReport,
    keyless: KeylessCharges,
  ): Promise<void> {
    const kept = await this.stillKept(entries.filter(({ kind }) => kind === 'charge'));
    for (const charge of kept) if (!charge.idempotencyKey) keyless.expect(charge);
    const charges = kept.filter(({ idempotencyKey }) => idempotencyKey);
    const keys = await this.idempotency.inspectMany(
      charges.map(({ accountId, idempotencyKey }) => ({
        scope: accountId,
        // A damaged entry may have an empty key, which `inspectMany` would refuse.
        key: idempotencyKey?.length ? idempotencyKey : 'none',
      })),
    );
    const problems = new Map(charges.map((charge, index) => [charge, chargeProblem(charge, keys[index])]));
    // The time is checked again, because a key may have expired while it was being read.
    for (const charge of await this.stillKept(charges.filter((one) => problems.get(one)))) {
      const { accountId, number, idempotencyKey } = charge;
      report.add(
        accountId,
        'charge',
        `entry ${number} charged the key ${quoteKey(idempotencyKey)}, which ${problems.get(charge)}`,
      );
    }
  }

  private async stillKept(charges: StoredEntry[]): Promise<StoredEntry[]> {
    if (charges.length === 0) return [];
    const horizonMs = await this.horizonMs();
    return charges.filter(({ keptUntilMs }) => keptUntilMs > horizonMs);
  }

  /** A charge whose `kept_until` is after this time must still have its stored response. */
  private async horizonMs(): Promise<number> {
    return (await databaseTimeMs(this.database)) + CLOCK_MARGIN_MS;
  }

  private async checkRefunds(entries: StoredEntry[], report: AuditReport): Promise<void> {
    const refunds = entries.filter(({ kind }) => kind === 'refund');
    const chargesOf = byExecution(
      await this.ledger.ofExecutions(refunds.map(({ accountId, reference }) => [accountId, reference])),
    );
    for (const { accountId, number, reference, product, amount } of refunds) {
      if (
        chargesOf(accountId, reference).some(
          (charge) => charge.product === product && charge.amount === -amount,
        )
      )
        continue;
      report.add(accountId, 'ledger', `entry ${number} is a refund that matches no charge`);
    }
  }

  private async checkResponses(report: AuditReport, keyless: KeylessCharges): Promise<void> {
    for await (const page of allKeys(this.idempotency)) {
      // Another app may keep its keys in the same table, under scopes that are no account's.
      const keys = page.filter(({ state, scope }) => state === 'completed' && /^\d{1,10}$/.test(scope));
      const chargesOf = byExecution(
        await this.ledger.ofExecutions(keys.map(({ scope, executionId }) => [Number(scope), executionId])),
      );
      for (const key of keys) {
        const charges = chargesOf(Number(key.scope), key.executionId);
        for (const charge of charges) keyless.match(charge);
        const problem = responseProblem(key, charges);
        if (problem)
          report.add(key.scope, 'response', `the response of the key ${quoteKey(key.key)} ${problem}`);
      }
      report.checked.responses += keys.length;
    }
  }
}
