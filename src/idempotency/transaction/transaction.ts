import { DEADLINE_MS, noAnswer, type Database } from '../../shared/mysql/database.js';
import { atMost } from '../../shared/mysql/deadline.js';
import { describeError } from '../../shared/mysql/errors.js';
import { ManagerSession, type Session } from '../../shared/mysql/session.js';
import type { Policy } from '../options.js';
import { outsideTransaction } from './hooks.js';
import { currentScope, inScope } from './scope.js';
import { watchForEscapes } from './strict.patch.js';
import { surviveLeftoverWork } from './unhandled-rejections.patch.js';

export type Outcome = 'committed' | 'rolled back' | 'in doubt';
export type Listener = (outcome: Outcome) => unknown;
/** Each savepoint's list is nested in its parent's, so that a rollback can take it out whole. */
export type Listeners = (Listener | Listeners)[];
type LastWrite = (session: Session) => Promise<unknown>;

/** How long a statement in flight gets to finish once we have stopped waiting for it in the usual way. */
export const GRACE_MS = DEADLINE_MS / 3;

/** What a transaction needs of the attempt that it belongs to. */
export interface TransactionOwner {
  policy: Pick<Policy, 'handler' | 'isolation' | 'strictTransactions' | 'leaseMs' | 'retentionMs'>;
  ownership?: { id: string };
  /** Sets whether a retry may take the key over. It throws if the key has another owner. */
  setResumable?(session: Session, isResumable: boolean): Promise<void>;
  onRefused?(): void;
}

/**
 * The one MySQL transaction of a `transactional` handler, of `execution.transaction` or of `onCommit`. This class
 * decides how it ends and who is told. A subclass knows how it reaches MySQL.
 */
export abstract class Transaction {
  readonly listeners: Listeners = [];
  /** Called after the listeners, to release locks and runners. */
  readonly cleanUps: (() => unknown)[] = [];
  /** Our own writes, such as saved `@Deferred` calls. They are sent after the app's work, just before the COMMIT. */
  readonly lastWrites: LastWrite[] = [];
  outcome?: Outcome;
  /** Once it is set, nothing more runs and nothing commits. */
  failure?: Error;
  hasWritten = false;
  /** The handler has returned, so from now on a transaction that stays idle counts as stalled. */
  isWindingDown = false;
  /** Set for an `onCommit` write that cannot be called again. It waits for locks and disk space instead of failing. */
  patience?: { onOutage(): void; untilUnlocked(): Promise<unknown> };
  /** The time allowed for each of our last statements. A large response needs longer. */
  deadlineMs = DEADLINE_MS;
  /** Set once the app's work is over. It resolves, and never rejects, when the outcome is known. */
  committing?: Promise<void>;
  private ending?: Promise<void>;
  private rolledBackAt = Infinity;
  private rollbackError?: Error;
  private hasLogged = false;
  private readonly stopWatching?: () => void;

  constructor(
    readonly owner: TransactionOwner,
    readonly database: Database,
  ) {
    if (owner.policy.strictTransactions) this.stopWatching = watchForEscapes();
  }

  /** What a transactional handler gets as `execution.tx`. */
  abstract readonly handle: unknown;
  abstract runHandler<T>(handler: () => T): T | Promise<T>;
  /** Runs the callback of `onCommit`, or of the `execution.transaction` that is named `step`. */
  abstract runCallback<T>(work: (handle: never) => T | Promise<T>, step?: string): Promise<T>;
  /** Waits for the app's work, calls `onOver` at its end, and gets ready for our own statements. */
  protected abstract finishWork(onOver: () => void): Promise<void>;
  /** Sends one of our last statements, and gives the driver's answer. */
  protected abstract sendLast(text: string): Promise<unknown>;
  protected abstract sendCommit(): Promise<void>;
  /** Rolls back in MySQL. It never rejects. */
  protected abstract sendRollback(): Promise<void>;
  /** Called after a COMMIT that has failed. */
  protected disconnect(): void {}

  /** Makes sure that MySQL answers, before a callback is run that cannot be run again. */
  async connect(): Promise<void> {}

  /** Whether `strictTransactions` should let these bytes pass, because they go to this transaction. */
  ownsSocket(_socket: object, _bytes: unknown): boolean {
    return false;
  }

  get policy() {
    return this.owner.policy;
  }

  get log() {
    return this.database.log;
  }

  get isOpen(): boolean {
    return !this.committing && !this.ending;
  }

  /** Whether the running code is part of it. */
  get isCurrent(): boolean {
    return currentScope()?.transaction === this;
  }

  /**
   * Whether the handler's queries are still routed to this transaction. They are for one lease after a rollback, which
   * refuses their writes: leftover work must not commit the second half of what a retry will do again.
   */
  get governsWork(): boolean {
    return this.outcome !== 'committed' && performance.now() < this.rolledBackAt + this.policy.leaseMs;
  }

  /** Whether it failed before our rollback, as by a deadlock or `refuse`. A 4xx that the app then throws counts as a 500. */
  get wasBroken(): boolean {
    return this.failure !== this.rollbackError;
  }

  /** Runs code as part of this transaction. */
  enter<T>(work: () => T): T {
    if (this.isCurrent) return work();
    const request = currentScope()?.request ?? this;
    return inScope({ transaction: this, call: undefined, left: undefined, request }, work);
  }

  /** `listener` hears how the transaction ended or, sooner, that the savepoint around the running code was rolled back. */
  onOutcome(listener: Listener): void {
    const list = this.outcome || this.failure ? undefined : this.listenersHere();
    if (list) list.push(listener);
    else void this.tell([listener], this.outcome ?? 'rolled back');
  }

  protected listenersHere(): Listeners | undefined {
    return this.listeners;
  }

  /** Calls listeners in order, and waits for them all. Their errors are logged, since nothing can change the outcome now. */
  async tell(nested: Listeners, outcome: Outcome): Promise<void> {
    const listeners = (nested as unknown[]).flat(Infinity) as Listener[];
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
    if (this.outcome) return this.failure ?? error;
    surviveLeftoverWork();
    return (this.failure ??= error);
  }

  /** Fails the transaction and its request, for something that one transaction cannot do. */
  refuse(cause: string, remedy: string): Error {
    if (this.wasBroken) return this.failure!;
    const error = new Error(`${this.policy.handler} was refused: ${cause}. ${remedy}.`);
    this.fail(error);
    this.hasLogged = false;
    this.logOnce(error);
    this.owner.onRefused?.();
    return error;
  }

  /**
   * Waits for the app's work, makes the last writes and commits, or else rolls back and throws. If the answer to the
   * COMMIT is lost, `wasCommitted` finds out, or throws if it cannot.
   */
  async commit(keyWrite?: LastWrite, wasCommitted?: () => Promise<boolean>): Promise<void> {
    let ended!: () => void;
    const committing = new Promise<void>((resolve) => (ended = resolve));
    try {
      await this.finishWork(() => void (this.committing = committing));
      const session = new ManagerSession({ query: (text) => this.sendLast(text) });
      // The key's row is locked last, because a duplicate's insert waits for it with its whole batch.
      for (const write of keyWrite ? [...this.lastWrites, keyWrite] : this.lastWrites) {
        this.assertAlive();
        await this.answerTo(write(session));
      }
      this.assertAlive();
    } catch (error) {
      await this.rollBack().finally(ended);
      throw error;
    }
    let outcome: Outcome = 'in doubt';
    this.ending = committing;
    try {
      await this.answerTo(this.sendCommit());
      outcome = 'committed';
    } catch (error) {
      this.disconnect();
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
    this.failWithRollback();
    return (this.ending = this.sendRollback().then(() => this.settle('rolled back')));
  }

  private failWithRollback(): void {
    if (this.failure) return;
    this.rollbackError = new Error(
      `${this.policy.handler} was still working after its transaction was rolled back, and that work was refused. Await it, or run it in outsideTransaction().`,
    );
    this.fail(this.rollbackError);
  }

  /**
   * Waits for a statement, up to its deadline. With `patience` it goes on waiting while the key's row is locked, and
   * fails only if there is still no answer after that, since the connection is then dead.
   */
  private async answerTo(statement: Promise<unknown>): Promise<void> {
    const answered = statement.then(() => true);
    if (await atMost(this.deadlineMs, answered)) return;
    if (this.patience) await Promise.race([answered, this.patience.untilUnlocked()]);
    if (!this.patience || !(await atMost(GRACE_MS, answered))) throw noAnswer();
  }

  private settle(outcome: Outcome): Promise<void> {
    if (outcome !== 'committed') {
      this.failWithRollback();
      this.rolledBackAt = performance.now();
    }
    this.outcome = outcome;
    this.stopWatching?.();
    return this.tell([...this.listeners.splice(0), ...this.cleanUps.splice(0)], outcome);
  }

  private logOnce(error: Error): void {
    if (!this.hasLogged) outsideTransaction(() => this.log.error(error.message));
    this.hasLogged = true;
  }
}
