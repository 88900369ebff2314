import type { QueryRunner } from 'typeorm';
import { sql } from '../../shared/mysql/sql.js';
import type { Isolation } from '../options.js';
import { ConnectedTransaction, textOf, type Answer, type Query } from './connected-transaction.js';
import { SessionRules, SnapshotRules } from './rules.js';
import { outerRunner, stateOf } from './runner-state.js';
import { Savepoints, type Savepoint } from './savepoints.js';
import { currentScope, inScope } from './scope.js';
import type { Statement } from './statements.js';
import { delayCommitHooks } from './typeorm-transactional.patch.js';

/** A transaction of ours that all work on the app's TypeORM DataSource joins. */
export class JoinedTransaction extends ConnectedTransaction {
  readonly dataSource = this.database.appDataSource;
  readonly handle = this.dataSource.manager;
  readonly savepoints = new Savepoints(this);
  /** The isolation level. It is unset until the transaction has begun. */
  level?: Isolation;
  /** Set if the app's first transaction chose a level other than the READ COMMITTED that other code expects. */
  snapshot?: SnapshotRules;
  /** True for a transactional handler's transaction, and false for that of a step or of `onCommit`. */
  wrapsHandler = false;
  private readonly sessionRules = new SessionRules(this);
  private running = 0;
  /** Set once the commit waits for the app's work. */
  private onProgress?: () => void;

  /** If an outer interceptor has a transaction open, that joins before the handler starts. */
  runHandler<T>(handler: () => T): T | Promise<T> {
    const outer = outerRunner(this.dataSource);
    this.wrapsHandler = true;
    return this.enter(() =>
      outer ? this.joinOuter(outer, delayCommitHooks(this)).then(handler) : handler(),
    );
  }

  /** Gives `work` a manager with a runner of its own, which TypeORM and its subscribers see as in a transaction. */
  runCallback<T>(work: (manager: never) => T | Promise<T>, step?: string): Promise<T> {
    const runner = this.dataSource.createQueryRunner();
    const state = stateOf(runner);
    state.transaction = this;
    state.givenTo = step === undefined ? 'onCommit' : 'transaction';
    // Work that was not awaited may use the manager until the end.
    this.cleanUps.push(() => {
      state.transaction = undefined;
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

  /** Makes the commit wait for `work`. */
  async during<T>(work: () => T | Promise<T>): Promise<T> {
    this.running++;
    try {
      return await work();
    } finally {
      if (--this.running === 0) this.onProgress?.();
    }
  }

  /** Runs a `save`, an `insert` or a `manager.transaction` as the savepoint `call`. The commit waits for it. */
  runCall(call: Savepoint, work: () => unknown): Promise<unknown> {
    return this.during(() => inScope({ call }, work));
  }

  /** Runs a statement of the app's, once the transaction's one connection is free for it. */
  async run(runner: QueryRunner, query: Query, statement: Statement): Promise<Answer> {
    const state = stateOf(runner);
    const scope = currentScope() ?? {};
    if (state.own) await this.joinOuter(runner);
    if (scope.begunOn === runner && statement.locks && !statement.writes) state.hasLockedInScope = true;
    // A write or a locking read waits for the end of a savepoint that it is not part of. Otherwise that savepoint's
    // rollback would undo it, and that savepoint's locks would not block it.
    const savepoint = await this.savepoints.take(
      (open) => !statement.locks || open.runner === runner || open.mayHold(scope),
    );
    try {
      this.sessionRules.check(runner, textOf(query), statement, this.wasLastOurs);
      if (statement.mayCallRoutine && this.policy.strictTransactions)
        await this.sessionRules.checkRoutines(textOf(query));
      if (!this.level) await this.start(runner);
      this.snapshot?.check(runner, statement, scope.call?.origin === 'save');
      this.hasWritten ||= statement.writes;
      const answer = await this.send(query, statement);
      if (!statement.writes) return answer;
      // A write that was under way at the rollback is undone, so its caller must not hear of success.
      this.assertAlive();
      this.savepoints.noteWrite(savepoint, runner, statement);
      return answer;
    } finally {
      savepoint.release();
    }
  }

  /**
   * Begins the transaction. If `runner` is starting one of the app's own transactions, or belongs to
   * `execution.transaction`, ours gets the isolation level that that one would have had without us.
   */
  async start(runner?: QueryRunner, isAppTransaction = false): Promise<void> {
    const owner =
      runner && (isAppTransaction || stateOf(runner).givenTo === 'transaction') ? runner : undefined;
    const wanted = this.policy.isolation ?? (owner ? stateOf(owner).isolation : 'READ COMMITTED');
    await this.begin(wanted);
    this.level = wanted ?? this.defaultIsolation;
    if (!this.policy.isolation && this.level !== 'READ COMMITTED')
      this.snapshot = new SnapshotRules(this, owner);
  }

  /** Undoes all that was done so far, so that the app's next transaction can be the first again, with its own level. */
  async restart(): Promise<void> {
    await this.control(sql`ROLLBACK`);
    this.hasWritten = this.holdsLocks = false;
    this.level = this.snapshot = undefined;
  }

  /** Makes a transaction that was open before the handler a savepoint of ours. Its own connection stays idle. */
  async joinOuter(runner: QueryRunner, reroutesRepositories = false): Promise<void> {
    const state = stateOf(runner);
    const own = state.own!;
    this.assertAlive();
    if (own.hasLocks || !this.wrapsHandler)
      throw this.refuse(
        `it runs inside a transaction that ${own.hasLocks ? 'has already written or locked rows' : 'the app has opened'}, and cannot commit with that`,
        'Take that transaction off this route, or begin it inside',
      );
    // After a rollback, the interceptor handles the error on its own connection.
    if (!own.joining) this.cleanUps.push(() => (state.transaction = own.joining = undefined));
    const savepoint = await (own.joining ??= this.savepoints.begin(runner, false, true));
    savepoint.reroutesRepositories ||= reroutesRepositories;
  }

  override fail(error: Error): Error {
    for (const open of this.savepoints.stack) open.wakeAll();
    this.onProgress?.();
    return super.fail(error);
  }

  override rollBack(): Promise<void> {
    if (this.isOpen && this.savepoints.writes.some((write) => write.isIndependent))
      this.refuse(
        'its rollback would undo a write that was meant to stand alone, as under REQUIRES_NEW or NOT_SUPPORTED',
        'Make that write in outsideTransaction()',
      );
    return super.rollBack();
  }

  protected get isWaiting(): boolean {
    if (this.isWindingDown && this.connection) return true;
    return this.onProgress !== undefined || this.savepoints.stack.some((open) => open.hasWaiters);
  }

  protected override listenersHere() {
    return this.savepoints.around(currentScope() ?? {})?.listeners;
  }

  protected async finishWork(onOver: () => void): Promise<void> {
    while (!this.failure && (this.running > 0 || this.savepoints.stack.length > 1))
      await new Promise<void>((resolve) => (this.onProgress = resolve));
    this.assertAlive();
    onOver();
    if (!this.level) await this.start();
  }
}
