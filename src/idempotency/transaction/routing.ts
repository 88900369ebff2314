import type { PoolConnection } from 'mysql2';
import type { DataSource, QueryRunner } from 'typeorm';
import { sendOn, textOf, type Answer, type Query } from './connected-transaction.js';
import { outsideTransaction } from './hooks.js';
import type { JoinedTransaction } from './joined-transaction.js';
import { noteOwnStatement, stateOf, stepInTransaction } from './runner-state.js';
import { currentScope } from './scope.js';
import { controlOf, describeStatement, type Control } from './statements.js';
import type { Listener } from './transaction.js';

type Callback = (error: unknown, rows?: unknown, fields?: unknown) => void;

const NO_ROWS: Answer = [{ affectedRows: 0 }];

const MULTI_STATEMENTS = 0x10000;

/** Whether the app has `multipleStatements` on. Where that cannot be read, as with replicas, we assume so. */
function takesSeveralStatements({ driver }: DataSource): boolean {
  const { pool } = driver as { pool?: { config: { connectionConfig?: { clientFlags: number } } } };
  return ((pool?.config.connectionConfig?.clientFlags ?? MULTI_STATEMENTS) & MULTI_STATEMENTS) !== 0;
}

/** Stands in for a query runner's connection, and sends each statement to a transaction of ours or to the app's pool. */
export class RoutingConnection {
  private readonly state = stateOf(this.runner);

  constructor(
    private readonly transaction: JoinedTransaction,
    private readonly runner: QueryRunner,
    /** One of TypeORM's query builders wrote the statement. */
    private readonly isFromTypeorm: boolean,
    /** Gives the runner's own connection, as it would be without us. */
    private readonly connectOwn: () => unknown,
  ) {}

  /** TypeORM 1 uses the driver's promises, and 0.3 its callbacks. */
  promise() {
    return { query: (...query: Query) => this.route(query) };
  }

  query(text: Query[0], values: unknown, callback?: Callback): void {
    const answer = callback ?? (values as Callback);
    this.route([text, callback && values]).then((result) => answer(null, ...result), answer);
  }

  private async route(query: Query): Promise<Answer> {
    const { transaction, runner, state } = this;
    const control = controlOf(textOf(query));
    const scope = currentScope();
    if (!control && scope?.left === transaction) return this.sendOnPool(query);
    if (transaction.committing) await transaction.committing;
    if (transaction.outcome === 'committed') return this.sendOnOwn(query, control);
    if (control) return (await transaction.during(() => this.routeControl(query, control))) ?? NO_ROWS;

    const statement = describeStatement(textOf(query), takesSeveralStatements(transaction.dataSource));
    if (statement.writes && scope?.step?.transaction === transaction)
      throw stepInTransaction(scope.step.name);
    // A plain read stays out of a transaction that has ended, or whose snapshot is too old for it. A query builder's
    // read also stays out of one that has not begun, unless the route names `isolation`.
    if (!statement.locks && !statement.usesSession && !state.hasSetSession) {
      const isAlone = !state.transaction && !state.own;
      const readsOutside = transaction.level
        ? transaction.snapshot?.othersReadOutside
        : this.isFromTypeorm && !transaction.policy.isolation;
      if (!transaction.isOpen || (isAlone && readsOutside)) return this.sendOnPool(query);
    }
    return transaction.during(() => transaction.run(runner, query, statement));
  }

  /** Turns the app's BEGIN, COMMIT and ROLLBACK into operations on savepoints. */
  private async routeControl(query: Query, control: Control): Promise<Answer | void> {
    const { transaction, runner, state } = this;
    if (control.action === 'choose') {
      state.isolation = control.isolation;
      return;
    }
    const { action, isNested } = control;
    if (action === 'begin') {
      if (state.own) await transaction.joinOuter(runner);
      if (isNested || !state.givenTo) await transaction.savepoints.begin(runner, isNested);
      return;
    }
    // An outer transaction that has written would commit ahead of ours, and a retry would write again. `joinOuter`
    // refuses it.
    if (action === 'commit' && state.own?.hasLocks && transaction.wrapsHandler)
      await transaction.joinOuter(runner);
    if (!state.own || state.own.joining) await this.endNested(action, isNested);
    if (state.own && !(isNested && state.own.joining)) return this.sendOnOwn(query, control);
  }

  private async endNested(ending: 'commit' | 'rollback', isNested: boolean): Promise<void> {
    const { transaction, runner, state } = this;
    if (ending === 'rollback' && transaction.failure) {
      if (!isNested && !state.givenTo) state.transaction = undefined;
      return;
    }
    transaction.assertAlive();
    // TypeORM tells subscribers of `commitTransaction()`, but not of a raw COMMIT, for which `isTransactionActive` is
    // false.
    const isHeard =
      ending === 'commit' && runner.isTransactionActive && transaction.dataSource.subscribers.length > 0;
    const event = isHeard ? commitEventOf(runner) : undefined;
    if (state.givenTo && !isNested) {
      if (event) transaction.onOutcome(event);
    } else if (!(await transaction.savepoints.end(runner, ending, event))) {
      // After `SET autocommit=0`, a bare ROLLBACK is meant to undo something.
      if (ending === 'rollback' && (state.hasSetSession || state.own))
        throw transaction.refuse('it rolled back a transaction that it had not begun', 'Begin one first');
      return;
    }
    state.mutesCommitEvent = isHeard;
  }

  private async sendOnOwn(query: Query, control: Control | undefined): Promise<Answer> {
    const raw = (await outsideTransaction(this.connectOwn)) as PoolConnection;
    // The runner set its isolation level just before our commit, and that statement was only noted, never sent.
    if (control?.action === 'begin' && this.state.isolation)
      await sendOn(raw, [`SET TRANSACTION ISOLATION LEVEL ${this.state.isolation}`]);
    noteOwnStatement(this.runner, textOf(query));
    return sendOn(raw, query);
  }

  /** Sends the statement outside the transaction, on a connection of the app's pool that is then released. */
  private sendOnPool(query: Query): Promise<Answer> {
    const { driver } = this.transaction.dataSource;
    const isReplica = this.runner.getReplicationMode() === 'slave';
    return outsideTransaction(async () => {
      const raw: PoolConnection = await (isReplica
        ? driver.obtainSlaveConnection()
        : driver.obtainMasterConnection());
      return sendOn(raw, query).finally(() => raw.release());
    });
  }
}

/** Makes a released runner usable again. It must also forget the connection that it has given back. */
const NOT_RELEASED = {
  isReleased: false,
  databaseConnection: undefined,
  databaseConnectionPromise: undefined,
};

/**
 * Returns a listener that tells TypeORM's subscribers how a nested transaction really ended, once ours has. They get
 * its runner, with the `data` that it had at its commit, and may query through that runner although it was released.
 */
function commitEventOf(runner: QueryRunner): Listener {
  const { data } = runner;
  const state = stateOf(runner);
  return (outcome) => {
    if (outcome === 'in doubt') return undefined;
    const broadcast = async () => {
      const before = { data: runner.data, isReleased: runner.isReleased };
      Object.assign(runner, { data }, before.isReleased && NOT_RELEASED);
      try {
        await runner.broadcaster.broadcast(
          outcome === 'committed' ? 'AfterTransactionCommit' : 'AfterTransactionRollback',
        );
      } finally {
        runner.data = before.data;
        if (before.isReleased) await runner.release();
      }
    };
    return (state.lastEvent = state.lastEvent?.then(broadcast, broadcast) ?? broadcast());
  };
}
