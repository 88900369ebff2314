import type { DataSource, EntityManager } from 'typeorm';
import type { Connection } from '../../shared/mysql/connection.js';
import { DEADLINE_MS, noAnswer, type Log } from '../../shared/mysql/database.js';
import { atMost, withDeadline } from '../../shared/mysql/deadline.js';
import type { Session } from '../../shared/mysql/session.js';
import { sql } from '../../shared/mysql/sql.js';
import { JoinedWork } from './joined-work.js';
import { outerRunner } from './own-transactions.js';
import type { TransactionPool } from './pool.js';
import { stateOf } from './runner-state.js';
import type { Call } from './savepoints.js';
import { currentScope, inScope } from './scope.js';
import { TransactionConnection } from './transaction-connection.js';
import { Transaction, type LastWrite, type TransactionOwner } from './transaction.js';
import { delayCommitHooks } from './typeorm-transactional.patch.js';

/** How long work may wait for a `save` or a nested transaction that sends nothing, and may be waiting for that work. */
const STALL_MS = 10_000;

/** A transaction of ours that all work on the app's TypeORM DataSource joins. */
export class JoinedTransaction extends Transaction {
  readonly work: JoinedWork;
  readonly connection: TransactionConnection;
  /** True for a transactional handler's transaction, and false for that of a step or of `onCommit`. */
  isHandlers = false;
  private running = 0;
  private onProgress?: () => void;

  constructor(
    readonly dataSource: DataSource,
    source: TransactionPool | Connection,
    owner: TransactionOwner,
    log: Log,
  ) {
    super(owner, log);
    this.connection = new TransactionConnection(this, source);
    this.work = new JoinedWork(this, this.connection);
  }

  get handle(): EntityManager {
    return this.dataSource.manager;
  }

  /** If an outer interceptor has a transaction open, that joins before the handler starts. */
  runHandler<T>(handler: () => T): T | Promise<T> {
    const outer = outerRunner(this.dataSource);
    this.isHandlers = true;
    if (!outer) return this.enter(handler);
    return this.enter(async () => {
      await this.work.joinOuter(outer, delayCommitHooks(this));
      return handler();
    });
  }

  /** To TypeORM and its subscribers, the callback's manager is in a transaction of its own. */
  async runCallback<T>(work: (manager: never) => T | Promise<T>, step?: string): Promise<T> {
    const runner = this.dataSource.createQueryRunner();
    Object.assign(stateOf(runner), {
      transaction: this,
      givenTo: step === undefined ? 'onCommit' : 'transaction',
    });
    // Work that was not awaited may use the manager until the end.
    this.cleanUps.push(() => {
      stateOf(runner).transaction = undefined;
      return runner.release();
    });
    return this.enter(async () => {
      try {
        await runner.startTransaction();
        const result = await work(runner.manager as never);
        await runner.commitTransaction();
        return result;
      } catch (error) {
        await runner.rollbackTransaction().catch(() => undefined);
        throw error;
      }
    });
  }

  override async connect(): Promise<void> {
    await this.connection.begin(this.policy.isolation ?? 'READ COMMITTED');
    await withDeadline(this.connection.control(sql`DO 0`), DEADLINE_MS, noAnswer);
  }

  /** Makes the commit wait for `work`. */
  async during<T>(work: () => Promise<T>): Promise<T> {
    this.running++;
    try {
      return await work();
    } finally {
      if (--this.running === 0) this.onProgress?.();
    }
  }

  /** Runs one call of TypeORM's. The commit waits for it. */
  runCall(call: Call, work: () => unknown): Promise<unknown> {
    return this.during(async () => inScope({ call: { ...call, parent: currentScope()?.call } }, work));
  }

  override fail(error: Error): Error {
    const failure = super.fail(error);
    this.work.savepoints.abandon();
    this.onProgress?.();
    return failure;
  }

  override rollBack(): Promise<void> {
    // Writes may have committed. The key's row stops a later retry, and this stops one by an interceptor.
    if (this.connection.mayHaveCommitted) this.owner.onRefused?.();
    if (this.isOpen && this.work.savepoints.stack.some((open) => open.holdsIndependentWrite))
      this.refuse(
        'its rollback would undo a write that was meant to stand alone, as under REQUIRES_NEW or NOT_SUPPORTED',
        'Make that write in outsideTransaction()',
      );
    return super.rollBack();
  }

  /** Whether the commit, or some of the handler's work, is waiting for other work to end. */
  get isWaiting(): boolean {
    return this.isWindingDown || this.work.savepoints.hasWaiters;
  }

  /** Call it with the time for which it has been waiting with no statement under way. */
  checkProgress(stalledMs: number): void {
    if (stalledMs < STALL_MS) return;
    this.refuse(
      `its work or its commit waited ${STALL_MS} ms for a save, a transaction or a response that made no progress`,
      'End each transaction before the next begins, and before the handler returns',
    );
    void this.rollBack();
  }

  protected override listenersHere() {
    return this.work.savepoints.around(currentScope()?.call)?.listeners;
  }

  protected async finishWork(onOver: () => void): Promise<Session> {
    const { savepoints } = this.work;
    this.isWindingDown = true;
    while (!this.failure && (this.running > 0 || savepoints.stack.length > 1)) {
      const progress = new Promise<true>((resolve) => (this.onProgress = () => resolve(true)));
      // Once there is a connection, its timer checks the progress.
      if (!(await atMost(STALL_MS, progress)) && !this.connection.connection) this.checkProgress(STALL_MS);
    }
    this.assertAlive();
    onOver();
    await this.work.start();
    if (this.connection.hasClosedKey)
      this.lastWrites.push(async (session) => this.owner.setResumable?.(session, true));
    return this.connection.connection!;
  }

  protected override sendLast(write: LastWrite, session: Session): Promise<unknown> {
    return this.connection.track(this.connection.waitingForSpace(() => write(session)));
  }

  protected sendCommit(): Promise<void> {
    return this.connection.commit();
  }

  protected sendRollback(): Promise<void> {
    return this.connection.rollBack();
  }

  protected override disconnect(): void {
    this.connection.destroy();
  }
}
