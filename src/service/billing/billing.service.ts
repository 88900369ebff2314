import { Injectable, Logger, type OnModuleDestroy } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import type { EntityManager } from 'typeorm';
import { Account } from '../accounts/account.entity.js';
import { managerOnly, type Execution } from '../../index.js';
import { Database } from '../../shared/mysql/database.js';
import { isLockWaitTimeout } from '../../shared/mysql/errors.js';
import { Periodic } from '../../shared/mysql/periodic.js';
import { ManagerSession, type Session } from '../../shared/mysql/session.js';
import { NOW, sql } from '../../shared/mysql/sql.js';
import { TenantBatcher } from '../../shared/mysql/tenant-batcher.js';
import { withRepository } from '../platform/repository.js';
import { Settings } from '../platform/settings.js';
import { Books, type HoldKey } from './books.js';
import { Headroom } from './headroom.js';
import type { Micros } from './money.js';
import type { CallPlan, CallReport } from './vendor-calls.js';

const HOLD_SWEEP_MS = 1000;
const HOLD_SWEEP_ROWS = 500;
const LOG_INTERVAL_MS = 60_000;

export interface HoldRequest extends HoldKey {
  amount: Micros;
  /** If the execution has not been charged by then, the hold frees itself. */
  ttlMs: number;
  /** Only an execution's first attempt counts against the account's rate limit. */
  first: boolean;
  plan?: CallPlan;
}

/** An attempt's own end of its hold. */
interface Release extends HoldKey {
  report: CallReport;
}

export type HoldResult =
  { status: 'held' | 'rate_limited' } | { status: 'insufficient_funds'; available: Micros };

export interface Charge {
  product: string;
  price: Micros;
  cached: boolean;
}

interface Settlement extends Release {
  idempotencyKey: Buffer;
  retentionMs: number;
  charges: readonly Charge[];
  /** It has no hold, and has not been counted against the rate limit. */
  skippedHold: boolean;
}

export interface Balance {
  available: Micros;
  held: Micros;
  rateLimit: number;
}

/** Holds the most that a call can cost, then charges what settled. A replay never reaches it. */
@Injectable()
export class BillingService implements OnModuleDestroy {
  private readonly logger = new Logger('Billing');
  private readonly holdSweep = new Periodic(HOLD_SWEEP_MS, () => this.freeExpiredHolds(), this.logger);
  private readonly headroom = new Headroom();
  /** Accounts whose lock has been logged lately. */
  private readonly locked = new LRUCache<number, true>({ max: 1000, ttl: LOG_INTERVAL_MS });

  private readonly holds = this.batched('hold', hold, (request, repeated) => repeated || !request.first);
  private readonly releases = this.batched('release_hold', (books, { executionId, report }: Release) =>
    books.dropHold(executionId, report),
  );
  private readonly expiries = this.batched('expire_hold', (books, { executionId }) => {
    if (books.holdOf(executionId)?.expired) books.dropHold(executionId);
  });

  constructor(
    private readonly database: Database,
    private readonly settings: Settings,
  ) {}

  /** An execution has one hold, which a later attempt takes over. */
  hold(request: HoldRequest): Promise<HoldResult> {
    this.headroom.forget(request.accountId, request.executionId);
    return this.holds.submit(request);
  }

  /** Whether a call that waits for no vendor can do without a hold, because its account is far from its limits. */
  trySkipHold({ accountId, executionId }: HoldKey, maxCallCost: Micros): boolean {
    return this.headroom.trySkipHold(accountId, executionId, maxCallCost);
  }

  release(release: Release): Promise<void> {
    return this.releases.submit(release);
  }

  /** Charges and frees the hold in the transaction that stores the execution's response. */
  charge(
    execution: Execution,
    accountId: number,
    charges: readonly Charge[],
    calls: CallReport['calls'],
  ): void {
    execution.onCommit(this.settle, {
      accountId,
      executionId: execution.id,
      idempotencyKey: execution.key,
      retentionMs: this.settings.retentionMs,
      charges,
      report: { attempt: execution.attempt, calls },
      skippedHold: this.headroom.skippedHold(accountId, execution.id),
    });
  }

  async balance(accountId: number): Promise<Balance> {
    const account = await withRepository(this.database, Account, (accounts) =>
      accounts.findOneBy({ id: accountId }),
    );
    if (!account) throw new Error(`There is no account ${accountId}`);
    return { available: account.balance - account.held, held: account.held, rateLimit: account.rateLimit };
  }

  onModuleDestroy(): Promise<void> {
    return this.holdSweep.stop();
  }

  private readonly settle = managerOnly(
    (manager: EntityManager, settlements: Settlement[]): Promise<unknown> => {
      for (const { accountId, executionId } of settlements) this.headroom.forget(accountId, executionId);
      return this.applyToBooks(
        new ManagerSession(manager),
        settlements,
        settle,
        ({ skippedHold }) => !skippedHold,
      );
    },
  );

  /** Accounts share batches, but for one whose row is kept locked. */
  private batched<Item extends HoldKey, Result>(
    name: string,
    apply: (books: Books, item: Item) => Result,
    mayHaveHold: (item: Item, repeated: boolean) => boolean = () => true,
  ): TenantBatcher<Item, Result> {
    return new TenantBatcher({
      name,
      tenantOf: (item) => item.accountId,
      run: (items: Item[], { mixed, repeated }) =>
        this.database.transaction(
          (session, tries) =>
            this.applyToBooks(session, items, apply, (item) => mayHaveHold(item, repeated || tries > 0)),
          { failOnLockTimeout: mixed },
        ),
    });
  }

  private async applyToBooks<Item extends HoldKey, Result>(
    session: Session,
    items: Item[],
    apply: (books: Books, item: Item) => Result,
    mayHaveHold: (item: Item) => boolean = () => true,
  ): Promise<Result[]> {
    const accountIds = [...new Set(items.map((item) => item.accountId))];
    const books = await Books.lock(session, accountIds, items.filter(mayHaveHold)).catch((error: unknown) => {
      if (isLockWaitTimeout(error) && accountIds.length === 1) this.logLocked(accountIds[0]!);
      throw error;
    });
    const results = items.map((item) => apply(books, item));
    for (const id of accountIds)
      this.headroom.record(id, { available: books.available(id), remainingCalls: books.remainingCalls(id) });
    await books.save();
    return results;
  }

  private logLocked(accountId: number): void {
    if (this.locked.has(accountId)) return;
    this.locked.set(accountId, true);
    this.logger.warn(`Account ${accountId} is locked by another MySQL session, and its calls wait for that`);
  }

  private async freeExpiredHolds(): Promise<boolean> {
    const rows = await this.database.rows<{ accountId: number; executionId: Buffer }>(sql`
      SELECT account_id accountId, execution_id executionId FROM holds WHERE expires_at<=${NOW} LIMIT ${HOLD_SWEEP_ROWS}`);
    await Promise.all(
      rows.map(({ accountId, executionId }) =>
        this.expiries.submit({ accountId, executionId: executionId.toString() }),
      ),
    );
    return rows.length === HOLD_SWEEP_ROWS;
  }
}

function hold(books: Books, request: HoldRequest): HoldResult {
  const { accountId, executionId, amount, plan } = request;
  // Left by an earlier attempt, or by a try whose answer was lost. That call has been admitted.
  const earlier = books.holdOf(executionId);
  const available = books.available(accountId) + (earlier?.amount ?? 0n);
  if (available < amount) return { status: 'insufficient_funds', available };
  if (request.first && !earlier) {
    if (books.remainingCalls(accountId) < 1) return { status: 'rate_limited' };
    books.countCall(accountId);
  }
  // This attempt has called no vendor yet, so only an earlier attempt's calls are in doubt.
  books.dropHold(executionId, plan && { attempt: plan.attempt, calls: [] });
  books.placeHold(request, amount, request.ttlMs, plan);
  return { status: 'held' };
}

function settle(books: Books, settlement: Settlement): void {
  const { accountId, executionId: reference, idempotencyKey, retentionMs } = settlement;
  if (settlement.skippedHold) books.countCall(accountId);
  books.dropHold(reference, settlement.report);
  for (const { product, price, cached } of settlement.charges) {
    books.post({
      accountId,
      kind: 'charge',
      amount: -price,
      reference,
      product,
      cached,
      idempotencyKey,
      retentionMs,
    });
  }
}
