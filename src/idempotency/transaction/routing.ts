// Decides where each statement of the app's goes: to a transaction of ours, or to the app's pool.
import type { PoolConnection } from 'mysql2';
import type { DataSource, QueryRunner } from 'typeorm';
import { commitEventOf } from './commit-events.js';
import { outsideTransaction } from './hooks.js';
import { noteOwnStatement, stepInTransaction } from './own-transactions.js';
import { stateOf } from './runner-state.js';
import { currentScope } from './scope.js';
import { controlOf, describeStatement, type Control } from './statements.js';
import { sendOn, textOf, type Answer, type Query } from './transaction-connection.js';
import type { JoinedTransaction } from './joined-transaction.js';

/** One statement on its way from a query runner to the driver. */
export interface Sending {
  runner: QueryRunner;
  query: Query;
  /** One of TypeORM's query builders wrote it. */
  isFromTypeorm: boolean;
  /** Gives the runner's own connection, as it would be without us. */
  connect: () => Promise<unknown>;
}

const NO_ROWS: Answer = [{ affectedRows: 0 }];

const MULTI_STATEMENTS = 0x10000;

/** Where the driver does not say, as with replicas, we assume that it does. */
function takesSeveralStatements({ driver }: DataSource): boolean {
  const { pool } = driver as { pool?: { config: { connectionConfig?: { clientFlags: number } } } };
  return ((pool?.config.connectionConfig?.clientFlags ?? MULTI_STATEMENTS) & MULTI_STATEMENTS) !== 0;
}

export async function route(transaction: JoinedTransaction, sending: Sending): Promise<Answer> {
  const { runner, query } = sending;
  const text = textOf(query);
  const control = controlOf(text);
  const scope = currentScope();
  if (!control && scope?.left === transaction) return sendOnPool(transaction, sending);
  if (transaction.committing) await transaction.committing;
  if (transaction.outcome === 'committed') return sendOnOwn(sending, control);
  if (control) return transaction.during(() => routeControl(transaction, sending, control));

  const statement = describeStatement(text, takesSeveralStatements(transaction.dataSource));
  if (statement.writes && scope?.step?.transaction === transaction) throw stepInTransaction(scope.step.name);
  const state = stateOf(runner);
  if (!statement.locks && !statement.usesSession && !state.hasSetSession) {
    const isAlone = !state.transaction && !state.own;
    if (!transaction.isOpen || (isAlone && transaction.work.isolation.readsOutside(sending.isFromTypeorm)))
      return sendOnPool(transaction, sending);
  }
  return transaction.during(async () => {
    if (state.own) await transaction.work.joinOuter(runner);
    return transaction.work.run(runner, text, query, statement);
  });
}

async function routeControl(
  transaction: JoinedTransaction,
  sending: Sending,
  control: Control,
): Promise<Answer> {
  const { runner } = sending;
  const state = stateOf(runner);
  if (control.action === 'choose') {
    state.isolation = control.isolation;
    return NO_ROWS;
  }
  const { action, isNested } = control;
  if (action === 'begin') {
    if (state.own) await transaction.work.joinOuter(runner);
    if (isNested || !state.givenTo) await transaction.work.begin(runner, isNested);
    return NO_ROWS;
  }
  // `joinOuter` refuses a transaction that has written. It would commit ahead of ours, and a retry would write again.
  if (action === 'commit' && state.own?.hasLocks && transaction.isHandlers)
    await transaction.work.joinOuter(runner);
  if (!state.own || state.own.joining) await endNested(transaction, runner, action, isNested);
  return state.own && !(isNested && state.own.joining) ? sendOnOwn(sending, control) : NO_ROWS;
}

async function endNested(
  transaction: JoinedTransaction,
  runner: QueryRunner,
  ending: 'commit' | 'rollback',
  isNested: boolean,
): Promise<void> {
  const state = stateOf(runner);
  if (ending === 'rollback' && transaction.failure) {
    if (!isNested && !state.givenTo) state.transaction = undefined;
    return;
  }
  transaction.assertAlive();
  // Subscribers hear of `commitTransaction()`, and not of a raw COMMIT, for which `isTransactionActive` is false.
  const isHeard =
    ending === 'commit' && runner.isTransactionActive && transaction.dataSource.subscribers.length > 0;
  const event = isHeard ? commitEventOf(runner) : undefined;
  if (state.givenTo && !isNested) {
    if (event) transaction.onOutcome(event);
  } else if (!(await transaction.work.end(runner, ending, event))) {
    // After `SET autocommit=0`, a bare ROLLBACK is meant to undo something.
    if (ending === 'rollback' && (state.hasSetSession || state.own))
      throw transaction.refuse('it rolled back a transaction that it had not begun', 'Begin one first');
    return;
  }
  state.mutesCommitEvent = isHeard;
}

async function sendOnOwn({ runner, query, connect }: Sending, control: Control | undefined): Promise<Answer> {
  const raw = (await outsideTransaction(connect)) as PoolConnection;
  const { isolation } = stateOf(runner);
  // The runner asked for its level just before our commit.
  if (control?.action === 'begin' && isolation)
    await sendOn(raw, [`SET TRANSACTION ISOLATION LEVEL ${isolation}`]);
  noteOwnStatement(runner, textOf(query));
  return sendOn(raw, query);
}

/** The connection goes back at once, even if the runner lives on. */
function sendOnPool(
  { dataSource: { driver } }: JoinedTransaction,
  { runner, query }: Sending,
): Promise<Answer> {
  return outsideTransaction(async () => {
    const isReplica = runner.getReplicationMode() === 'slave';
    const raw = (await (isReplica
      ? driver.obtainSlaveConnection()
      : driver.obtainMasterConnection())) as PoolConnection;
    return sendOn(raw, query).finally(() => raw.release());
  });
}
