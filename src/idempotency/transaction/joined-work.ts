import type { QueryRunner } from 'typeorm';
import { identifier, sql } from '../../shared/mysql/sql.js';
import { IsolationRules, SessionRules } from './rules.js';
import { stateOf } from './runner-state.js';
import { Savepoint, Savepoints } from './savepoints.js';
import { currentScope } from './scope.js';
import type { Statement } from './statements.js';
import type { Answer, Query, TransactionConnection } from './transaction-connection.js';
import type { JoinedTransaction } from './joined-transaction.js';
import type { Listener } from './transaction.js';

const savepointName = (depth: number) => identifier(`onceover_${depth}`);

/** Runs the app's statements, and its own transactions as savepoints, on the one connection of a transaction of ours. */
export class JoinedWork {
  readonly savepoints: Savepoints;
  readonly isolation: IsolationRules;
  private readonly session: SessionRules;

  constructor(
    private readonly transaction: JoinedTransaction,
    private readonly connection: TransactionConnection,
  ) {
    this.savepoints = new Savepoints(transaction.listeners);
    this.isolation = new IsolationRules(transaction, transaction.policy.isolation);
    this.session = new SessionRules(transaction);
  }

  /**
   * Takes the connection and begins, unless that has been done. If `runner` is beginning a transaction of the
   * app's, or is that of `execution.transaction`, the whole gets the level that it would have had alone.
   */
  async start(runner?: QueryRunner, isApps = false): Promise<void> {
    const { isolation } = this;
    if (isolation.level) return;
    const owner = runner && (isApps || stateOf(runner).givenTo === 'transaction') ? runner : undefined;
    const wanted = isolation.named ?? (owner ? stateOf(owner).isolation : 'READ COMMITTED');
    isolation.begun(await this.connection.begin(wanted), owner);
  }

  async run(runner: QueryRunner, text: string, query: Query, statement: Statement): Promise<Answer> {
    const { transaction, connection } = this;
    const call = currentScope()?.call;
    // A write waits for a savepoint that it is no part of, whose rollback would undo it and whose locks would not stop it.
    const savepoint = await this.savepoints.take(
      (open) => !statement.locks || !open.call || open.runner === runner || open.encloses(call),
    );
    try {
      transaction.assertAlive();
      this.session.check(runner, text, statement, connection.wasLastOurs);
      if (!this.isolation.level) await this.start(runner);
      this.isolation.check(runner, statement, call?.isSave === true);
      transaction.hasWritten ||= statement.writes;
      const answer = await connection.send(query, statement);
      // A write that was under way at the rollback is undone, so its caller must not hear of success.
      if (statement.writes) transaction.assertAlive();
      if (statement.writes && savepoint.runner) this.noteWrite(savepoint, runner);
      return answer;
    } finally {
      savepoint.release();
    }
  }

  /** `isNested` says that the runner has a transaction open, and is only setting a savepoint in it. */
  async begin(runner: QueryRunner, isNested: boolean, isOuter = false): Promise<Savepoint> {
    const { transaction, isolation, savepoints } = this;
    const state = stateOf(runner);
    const around = currentScope()?.call;
    const call = around?.savepoint || isOuter ? undefined : around;
    const isApps = !isNested && !call?.isSave;
    const parent = await savepoints.take(
      (open) => open.runner === runner || open.encloses(around) || (!open.call && !isApps),
    );
    const savepoint = new Savepoint(runner, call);
    try {
      transaction.assertAlive();
      savepoint.isOuter = isOuter;
      savepoint.reroutesRepositories = call?.reroutesRepositories === true;
      savepoint.isFirst = !isolation.level && !isolation.named && !isNested;
      if (!isolation.level) await this.start(runner, isApps);
      if (!savepoint.isFirst) {
        if (isApps)
          isolation.checkFurther(state.isolation, state.isolation ?? this.connection.defaultIsolation);
        await this.connection.control(sql`SAVEPOINT ${savepointName(savepoints.stack.length)}`);
      }
      transaction.assertAlive();
    } catch (error) {
      parent.release();
      throw error;
    }
    savepoints.stack.push(savepoint);
    if (call) call.savepoint = savepoint;
    state.transaction = transaction;
    // An outer interceptor's transaction joins again, with its level, if the handler is retried.
    if (!state.own) state.isolation = undefined;
    return savepoint;
  }

  /** Resolves to false if the runner has no transaction open here. After a commit, `onCommit` hears whether its writes last. */
  async end(runner: QueryRunner, ending: 'commit' | 'rollback', onCommit?: Listener): Promise<boolean> {
    const { transaction, isolation, savepoints } = this;
    const savepoint = await savepoints.take((open) => open.runner === runner);
    try {
      transaction.assertAlive();
      if (!savepoint.runner) return false;
      if (ending === 'rollback' && [...savepoint.writers].some((writer) => writer !== runner))
        throw transaction.refuse(
          "it rolled back a transaction of its own that held another runner's write, as one under REQUIRES_NEW or NOT_SUPPORTED is",
          "Make that write through the transaction's manager, or in outsideTransaction() if it must stay",
        );
      if (savepoint.isFirst && (ending === 'rollback' || !transaction.hasWritten)) {
        // Nothing is left of it, so the app's next transaction can be the first again, with its own level.
        await this.connection.restart();
        transaction.hasWritten = false;
        isolation.begun(undefined);
      } else if (ending === 'rollback') {
        await this.connection.control(
          sql`ROLLBACK TO SAVEPOINT ${savepointName(savepoints.stack.length - 1)}`,
        );
      }
      transaction.assertAlive();
      if (savepoint.isFirst) isolation.setOwner(undefined);
      if (onCommit && ending === 'commit') savepoint.listeners.push(onCommit);
      savepoints.pop(ending);
    } finally {
      savepoint.release();
    }
    const state = stateOf(runner);
    if (!state.givenTo && !savepoints.find((open) => open.runner === runner).runner)
      state.transaction = undefined;
    await transaction.tell(savepoint.listeners.splice(0), 'rolled back');
    return true;
  }

  /** Makes a transaction that was open before the handler started a savepoint of ours. Its own connection is left idle. */
  async joinOuter(runner: QueryRunner, reroutesRepositories = false): Promise<void> {
    const { transaction } = this;
    const state = stateOf(runner);
    const own = state.own!;
    transaction.assertAlive();
    if (own.hasLocks || !transaction.isHandlers)
      throw transaction.refuse(
        `it runs inside a transaction that ${own.hasLocks ? 'has already written or locked rows' : 'the app has opened'}, and cannot commit with that`,
        'Take that transaction off this route, or begin it inside',
      );
    // After a rollback, the interceptor handles the error on its own connection.
    if (!own.joining) transaction.cleanUps.push(() => (state.transaction = own.joining = undefined));
    const savepoint = await (own.joining ??= this.begin(runner, false, true));
    savepoint.reroutesRepositories ||= reroutesRepositories;
  }

  private noteWrite(savepoint: Savepoint, runner: QueryRunner): void {
    savepoint.writers.add(runner);
    // REQUIRES_NEW shows as a second runner's transaction inside the first's, and NOT_SUPPORTED as any second runner.
    const hasItsOwn = savepoint.runner === runner && !savepoint.call?.isSave;
    savepoint.holdsIndependentWrite ||= this.savepoints.stack.some(
      (open) =>
        open.runner !== runner && (open.reroutesRepositories || (hasItsOwn && open.call?.isSave === false)),
    );
  }
}
