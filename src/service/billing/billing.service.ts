import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, Logger, type OnModuleDestroy } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { plannedWrite, Refusal, type CommitPlan, type Execution, type PlanContext } from '../../index.js';
import { Batcher, type BatchFacts } from '../../shared/mysql/batcher.js';
import { Database } from '../../shared/mysql/database.js';
import { classify, isLockWaitTimeout } from '../../shared/mysql/errors.js';
import { Periodic } from '../../shared/mysql/periodic.js';
import { isGalera } from '../../shared/mysql/server-settings.js';
import { ManagerSession, type Session } from '../../shared/mysql/session.js';
import { NOW, sql } from '../../shared/mysql/sql.js';
import { SWEEP_INTERVAL_MS } from '../../shared/mysql/sweep.js';
import { Settings } from '../platform/settings.js';
import {
  errorOfDenial,
  hold,
  settle,
  type Bill,
  type Denial,
  type HoldRequest,
  type Release,
  type Settlement,
} from './admission.js';
import { Books, type HoldKey } from './books.js';
import { insertNotes, sweepNotes, type CallNote } from './call-notes.js';
import { Currency } from './currency.js';

const HOLD_SWEEP_MS = 1000;
const HOLD_SWEEP_ROWS = 500;
const RELEASE_RETRY_MS = 250;
const RELEASE_REPEAT_MS = 1000;

/** For this long after an account's call was denied, its row is read first, since a blind write would likely fail. */
const DENIED_MS = 1000;

/** Places or drops one hold. */
interface HoldChange extends HoldKey {
  apply: (books: Books) => Denial | void;
  /** The execution cannot have a hold yet, so there is none to read. */
  isNew?: boolean;
}

/**
 * Holds the most that a call can cost, then charges what settled. A first attempt that waits for no vendor usually
 * has no hold: the transaction that stores its response checks the funds and the rate limit. A replay never comes here.
 */
@Injectable()
export class BillingService implements OnModuleDestroy {
  private readonly logger = new Logger('Billing');
  private readonly sweeps = [
    new Periodic(HOLD_SWEEP_MS, () => this.freeExpiredHolds(), this.logger),
    new Periodic(SWEEP_INTERVAL_MS, () => sweepNotes(this.database), this.logger),
  ];
  private readonly denied = new LRUCache<number, true>({ max: 10_000, ttl: DENIED_MS });
  /** Every 429 is the same, and they come in floods, so one object serves them all. */
  private rateLimited?: Refusal;
  private readonly holds = this.batcher('hold');
  /** Drops queue apart, because an outage leaves many of them, which must not crowd out new holds. */
  private readonly drops = this.batcher('release_hold');
  private closing = false;

  constructor(
    private readonly database: Database,
    private readonly settings: Settings,
    private readonly currency: Currency,
  ) {}

  /** An execution has one hold, which a later attempt takes over. */
  async hold(request: HoldRequest): Promise<Denial | undefined> {
    const { accountId, executionId, first: isNew } = request;
    const denial = await this.holds.submit({
      accountId,
      executionId,
      isNew,
      apply: (books) => hold(books, request),
    });
    if (denial) this.denied.set(accountId, true);
    return denial ?? undefined;
  }

  wasJustDenied(accountId: number): boolean {
    return this.denied.has(accountId);
  }

  /**
   * Drops the hold of a refused call, whose retry is a new execution and could otherwise get a 402. It keeps trying
   * through an outage, for up to `ttlMs`. A hold that MySQL never confirmed may still arrive, so a drop counts only
   * once `lateMs` have passed.
   */
  async release({ accountId, executionId, ...report }: Release, ttlMs: number, lateMs = 0): Promise<void> {
    const start = performance.now();
    const change = { accountId, executionId, apply: (books: Books) => books.dropHold(executionId, report) };
    for (let elapsed = 0; elapsed < lateMs + ttlMs && !this.closing; elapsed = performance.now() - start) {
      const dropped = await this.drops.submit(change).then(
        () => true,
        () => false,
      );
      if (dropped && elapsed >= lateMs) return;
      await sleep(dropped ? RELEASE_REPEAT_MS : RELEASE_RETRY_MS, null, { ref: false });
    }
  }

  /** Charges and frees the hold in the transaction that stores the execution's response. */
  charge(execution: Execution, bill: Bill): void {
    const { id: executionId, scope, key: idempotencyKey, attempt } = execution;
    const { retentionMs } = this.settings;
    execution.onCommit(this.settle, { executionId, scope, idempotencyKey, attempt, retentionMs, ...bill });
  }

  async onModuleDestroy(): Promise<void> {
    this.closing = true;
    await Promise.all(this.sweeps.map((each) => each.stop()));
  }

  private readonly settle = plannedWrite((settlements: Settlement[], context) =>
    this.plan(settlements, context),
  );

  private async plan(settlements: Settlement[], context: PlanContext): Promise<CommitPlan> {
    const mayHaveHold = settlements.filter(({ unheldCost }) => unheldCost === undefined);
    // The first try writes without reading, which needs each call's hold to be known. A resumed attempt cannot be sure
    // of its own, because an earlier attempt that was only paused may have replaced it.
    const assumes =
      context.optimistic &&
      mayHaveHold.every(({ attempt }) => attempt === 1) &&
      !settlements.some(({ accountId, hold }) => !hold && this.denied.has(accountId));
    const session = new ManagerSession(context);
    session.joinsStatements = !isGalera(this.database.appDataSource);
    const books = assumes
      ? Books.assume(mayHaveHold.map(({ hold }) => hold!))
      : await this.lock(session, settlements, mayHaveHold);
    const refusals = settlements.map((settlement) => {
      const denial = settle(books, settlement);
      return denial && this.refuse(settlement.accountId, denial);
    });
    const statements = books.statements();
    const notes = settlements.filter(
      (each, index): each is Settlement & CallNote => !!each.vendors && !refusals[index],
    );
    if (notes.length > 0) statements.push(insertNotes(notes));
    return {
      statements: statements.map(({ text }) => text),
      refusals,
      onCommitted: () => settlements.forEach(({ onCharged }, index) => refusals[index] ?? onCharged?.()),
    };
  }

  private refuse(accountId: number, denial: Denial): Refusal {
    this.denied.set(accountId, true);
    return denial.reason === 'rate_limited'
      ? (this.rateLimited ??= this.refusalOf(denial))
      : this.refusalOf(denial);
  }

  private refusalOf(denial: Denial): Refusal {
    const error = errorOfDenial(denial, this.currency.code);
    return new Refusal(error.getStatus(), error.getResponse() as object, error.headers);
  }

  private batcher(name: string) {
    return new Batcher<HoldChange, Denial | void>({
      mayBlock: true,
      name,
      tenantOf: (change) => change.accountId,
      run: (changes, batch) => this.changeHolds(changes, batch),
    });
  }

  /** A batch of new holds is written without a read. If an account lacks room, it runs again under the accounts' locks. */
  private async changeHolds(changes: HoldChange[], { isMixed, isSuspect }: BatchFacts) {
    const transact = (assumes: boolean) =>
      this.database.transaction(
        async (session, tries) => {
          const books = assumes && tries === 0 ? Books.assume() : await this.lock(session, changes, changes);
          const results = changes.map(({ apply }) => apply(books));
          session.writeLast(books.statements());
          return results;
        },
        { failOnLockTimeout: isMixed },
      );
    if (!isSuspect && changes.every(({ isNew, accountId }) => isNew && !this.denied.has(accountId))) {
      try {
        return await transact(true);
      } catch (error) {
        if (classify(error) !== 'rejected') throw error;
      }
    }
    return transact(false);
  }

  private async lock(session: Session, items: HoldKey[], holds: HoldKey[]): Promise<Books> {
    const accountIds = [...new Set(items.map((item) => item.accountId))];
    try {
      return await Books.lock(session, accountIds, holds);
    } catch (error) {
      if (isLockWaitTimeout(error) && accountIds.length === 1)
        this.database.warnRarely(
          `Account ${accountIds[0]} is locked by another MySQL session, and its calls wait for that`,
        );
      throw error;
    }
  }

  private async freeExpiredHolds(): Promise<boolean> {
    const rows = await this.database.rows<{ accountId: number; executionId: Buffer }>(sql`
      SELECT account_id accountId, execution_id executionId FROM holds WHERE expires_at<=${NOW} LIMIT ${HOLD_SWEEP_ROWS}`);
    await Promise.all(
      rows.map(({ accountId, executionId: bytes }) => {
        const executionId = bytes.toString();
        const apply = (books: Books) => {
          if (books.holdOf(executionId)?.expired) books.dropHold(executionId);
        };
        return this.drops.submit({ accountId, executionId, apply });
      }),
    );
    return rows.length === HOLD_SWEEP_ROWS;
  }
}
