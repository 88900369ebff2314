import type { DataSource } from 'typeorm';
import type { Connection } from '../../shared/mysql/connection.js';
import { DEADLINE_MS, noAnswer, type Log } from '../../shared/mysql/database.js';
import { atMost } from '../../shared/mysql/deadline.js';
import { describeError } from '../../shared/mysql/errors.js';
import type { Session } from '../../shared/mysql/session.js';
import { sql } from '../../shared/mysql/sql.js';
import { outsideRequests } from '../../shared/outside-requests.js';
import type { Policy } from '../options.js';
import { outsideTransaction } from './hooks.js';
import { JoinedWork } from './joined-work.js';
import type { TransactionPool } from './pool.js';
import { currentScope, inScope, releaseScopes, retainScopes } from './scope.js';
import { watchForEscapes } from './strict.patch.js';
import { TransactionConnection } from './transaction-connection.js';
import { surviveLeftoverWork } from './unhandled-rejections.patch.js';

export type Outcome = 'committed' | 'rolled back' | 'in doubt';
export type Listener = (outcome: Outcome) => unknown;

/** What a transaction needs of the attempt that it belongs to. */
export interface TransactionOwner {
  policy: Pick<Policy, 'handler' | 'isolation' | 'strictTransactions' | 'leaseMs'>;
  /** Says, inside the transaction, whether a retry may take the key over. It throws if the key has another owner. */
  setResumable?(session: Session, isResumable: boolean): Promise<void>;
  onRefused?(): void;
}

/** For work that cannot be done again, and so waits for MySQL where other work would fail. */
export interface Patience {
  onOutage(): void;
  /** Resolves once no lock can be what holds the commit up. */
  untilUnlocked(): Promise<unknown>;
}

/** How long work may wait for a `save` or a nested transaction that sends nothing, and may be waiting for that work. */
const STALL_MS = 10_000;

const MULTI_STATEMENTS = 0x10000;

/** The error of a statement in a transaction that was refused or rolled back. */
export class TransactionError extends Error {
  override readonly name = 'TransactionError';
}

/** One MySQL transaction that all of the app's work joins: that of a `transactional` handler, `transaction` or `onCommit`. */
export class Transaction {
  readonly work: JoinedWork;
  readonly connection: TransactionConnection;
  /** They hear how the whole transaction ended. */
  readonly listeners: Listener[] = [];
  /** Statements of ours, made once the app's work is over. */
  readonly lastWrites: ((session: Session) => Promise<unknown>)[] = [];
  outcome?: Outcome;
  /** Once it is set, nothing more runs and nothing commits. */
  failure?: Error;
  hasWritten = false;
  /** It is that of a whole handler, and not of a step or of `onCommit`. */
  isHandlers = false;
  /** A statement that can commit was sent, and MySQL has not confirmed that it did not. */
  mayHaveCommitted = false;
  /** The handler has ended, so the transaction no longer waits for the app without limit. */
  isWindingDown = false;
  patience?: Patience;
  /** For each of our last statements. A large response needs longer. */
  deadlineMs = DEADLINE_MS;
  /** Set once the app's work is over. It resolves, and never rejects, when the outcome is known. */
  committing?: Promise<void>;
  private ending?: Promise<void>;
  private rolledBackAt = Infinity;
  private rollbackError?: Error;
  private hasLogged = false;
  private hasClosedKey = false;
  private running = 0;
  private onIdle?: () => void;
  private readonly stopWatching?: () => void;

  constructor(
    readonly dataSource: DataSource,
    source: TransactionPool | Connection,
    private readonly owner: TransactionOwner,
    readonly log: Log,
  ) {
    this.connection = new TransactionConnection(this, source);
    this.connection.onIdle = (idleMs) => this.checkProgress(idleMs);
    this.work = new JoinedWork(this, this.connection, owner.policy.isolation);
    retainScopes();
    if (owner.policy.strictTransactions) this.stopWatching = watchForEscapes();
  }

  get policy() {
    return this.owner.policy;
  }

  /** Where the driver does not say, as with replicas, the answer is the safe one. */
  get takesSeveralStatements(): boolean {
    const { pool } = this.dataSource.driver as {
      pool?: { config: { connectionConfig?: { clientFlags: number } } };
    };
    return ((pool?.config.connectionConfig?.clientFlags ?? MULTI_STATEMENTS) & MULTI_STATEMENTS) !== 0;
  }

  get isOpen(): boolean {
    return !this.committing && !this.ending;
  }

  /** After a rollback, the handler's leftover work must not commit the second half of what a retry will do again. */
  get governsWork(): boolean {
    return this.outcome !== 'committed' && performance.now() < this.rolledBackAt + this.policy.leaseMs;
  }

  /** Whether MySQL ended it, as by a deadlock, so that whatever the app made of the error says nothing of the request. */
  get wasBroken(): boolean {
    return this.failure !== this.rollbackError;
  }

  /** Runs code whose work joins. */
  enter<T>(work: () => T): T {
    const scope = currentScope();
    if (scope?.transaction === this) return work();
    return inScope(
      { transaction: this, call: undefined, left: undefined, request: scope?.request ?? this },
      work,
    );
  }

  /** Makes the commit wait for `work`. */
  async during<T>(work: () => Promise<T>): Promise<T> {
    this.running++;
    try {
      return await work();
    } finally {
      if (--this.running === 0) this.onIdle?.();
    }
  }

  /** Like `listeners`, but `listener` hears of a rollback as soon as the savepoint around the running code has one. */
  onOutcome(listener: Listener): void {
    const isAttached = !this.outcome && !this.failure && this.work.attach(listener, currentScope()?.call);
    if (!isAttached) void this.tell([listener], this.outcome ?? 'rolled back');
  }

  /** Calls listeners in order, and waits for them all. Their errors are logged, since nothing can change the outcome now. */
  async tell(listeners: Listener[], outcome: Outcome): Promise<void> {
    if (listeners.length === 0) return;
    const calls = listeners.map(async (listener) => outsideTransaction(() => listener(outcome)));
    for (const call of await Promise.allSettled(calls))
      if (call.status === 'rejected')
        this.log.error(
          `A callback of ${this.policy.handler} failed after its transaction: ${describeError(call.reason)}`,
        );
  }

  assertAlive(): void {
    if (!this.failure) return;
    if (this.failure === this.rollbackError) this.logOnce(this.failure);
    throw this.failure;
  }

  /** Returns the first error that the transaction has failed with. */
  fail(error: Error): Error {
    if (this.failure || this.outcome) return this.failure ?? error;
    this.failure = error;
    surviveLeftoverWork();
    this.listeners.unshift(...this.work.savepoints.abandon());
    this.onIdle?.();
    return error;
  }

  /** Fails the transaction and its request, for something that one transaction cannot do. */
  refuse(cause: string, remedy: string): Error {
    if (this.failure) return this.failure;
    const error = new TransactionError(`${this.policy.handler} was refused: ${cause}. ${remedy}.`);
    this.fail(error);
    this.logOnce(error);
    this.owner.onRefused?.();
    return error;
  }

  async closeKeyToRetries(session: Session): Promise<void> {
    this.hasClosedKey = true;
    await this.owner.setResumable?.(session, false).catch((error: Error) => Promise.reject(this.fail(error)));
  }

  /**
   * Waits for the app's work, makes `lastWrite` and commits, or else rolls back and throws. If the answer to the
   * COMMIT is lost, `wasCommitted` finds out, or throws if it cannot.
   */
  async commit(
    lastWrite?: (session: Session) => Promise<void>,
    wasCommitted?: () => Promise<boolean>,
  ): Promise<void> {
    let ended!: () => void;
    try {
      await this.finishWork(new Promise((resolve) => (ended = resolve)));
      await this.work.start();
      const connection = this.connection.connection!;
      for (const write of this.lastWrites)
        await this.answerTo(this.connection.waitingForSpace(() => write(connection)));
      // The key's row is locked last, because a duplicate's insert waits for it with its whole batch.
      if (this.hasClosedKey) await this.answerTo(this.owner.setResumable?.(connection, true));
      if (lastWrite) await this.answerTo(this.connection.waitingForSpace(() => lastWrite(connection)));
      this.assertAlive();
    } catch (error) {
      await this.rollBack().finally(ended);
      throw error;
    }
    let outcome: Outcome = 'in doubt';
    // From here on only MySQL decides.
    this.ending = this.committing;
    try {
      await this.answerTo(this.connection.connection!.write(sql`COMMIT`));
      outcome = 'committed';
      await this.connection.close();
    } catch (error) {
      this.connection.destroy();
      if (wasCommitted) outcome = (await wasCommitted()) ? 'committed' : 'rolled back';
      if (outcome !== 'committed') throw error;
    } finally {
      const telling = this.settle(outcome);
      ended();
      await telling;
    }
  }

  /** It never rejects, and does nothing once the COMMIT has been sent. */
  rollBack(): Promise<void> {
    if (this.ending) return this.ending;
    // The key's row says whether a retry may run, but the same attempt must not run the work again either.
    if (this.mayHaveCommitted) this.owner.onRefused?.();
    if (this.work.holdsIndependentWrite)
      this.refuse(
        'its rollback would undo a write that was meant to stand alone, as under REQUIRES_NEW or NOT_SUPPORTED',
        'Make that write in outsideTransaction()',
      );
    this.failWithRollback();
    return (this.ending = this.connection.rollBack().then(() => this.settle('rolled back')));
  }

  private failWithRollback(): void {
    if (this.failure) return;
    this.rollbackError = new TransactionError(
      `${this.policy.handler} was still working after its transaction was rolled back, and that work was refused. Await it, or run it in outsideTransaction().`,
    );
    this.fail(this.rollbackError);
  }

  /** Work that arrives later waits for `committing`. */
  private async finishWork(committing: Promise<void>): Promise<void> {
    this.isWindingDown = true;
    const { stack } = this.work.savepoints;
    while (!this.failure && (this.running > 0 || stack.length > 1)) {
      const progress = new Promise<true>((resolve) => (this.onIdle = () => resolve(true)));
      // With a connection, its timer does this.
      if (!(await atMost(STALL_MS, progress)) && !this.connection.connection) this.checkProgress(STALL_MS);
    }
    this.assertAlive();
    this.committing = committing;
  }

  private checkProgress(idleMs: number): void {
    if (idleMs < STALL_MS || !(this.isWindingDown || this.work.savepoints.hasWaiters)) return;
    this.refuse(
      `its work or its commit waited ${STALL_MS} ms for a save, a transaction or a response that made no progress`,
      'End each transaction before the next begins, and before the handler returns',
    );
    void this.rollBack();
  }

  /** A statement that is late may be waiting for a lock, or its connection may be dead. */
  private async answerTo(statement: Promise<unknown> | undefined): Promise<void> {
    if (!statement) return;
    const answered = this.connection.track(statement).then(() => true);
    if (await atMost(this.deadlineMs, answered)) return;
    if (this.patience) await Promise.race([answered, this.patience.untilUnlocked()]);
    if (!this.patience || !(await atMost(DEADLINE_MS / 3, answered))) throw noAnswer();
  }

  private settle(outcome: Outcome): Promise<void> {
    if (outcome === 'committed') {
      this.listeners.unshift(...this.work.savepoints.abandon());
      releaseScopes();
    } else {
      this.failWithRollback();
      this.rolledBackAt = performance.now();
      outsideRequests(() => setTimeout(releaseScopes, this.policy.leaseMs).unref());
    }
    this.outcome = outcome;
    this.stopWatching?.();
    return this.tell(this.listeners.splice(0), outcome);
  }

  private logOnce(error: Error): void {
    if (!this.hasLogged) outsideTransaction(() => this.log.error(error.message));
    this.hasLogged = true;
  }
}
