// Every way into TypeORM ends in a query runner, so its methods are where work is sent to our transaction.
// Outside one, each wrapper calls TypeORM's own method and does nothing else.
import { Readable } from 'node:stream';
import type { DataSource, EntityManager, QueryRunner } from 'typeorm';
import { currentScope, inScope, outsideScope, withScope } from './scope.js';
import { kindOf } from './statements.js';
import { joinedBy, type Transaction } from './transaction.js';
import { delayCommitHooks } from './typeorm-transactional.patch.js';
import { setRunnerState } from './runner-state.js';

type Method<This> = (this: This, ...args: unknown[]) => Promise<unknown>;
type Runner = QueryRunner & { driver: unknown; transactionDepth: number };
type Manager = EntityManager & { dataSource?: DataSource; connection: DataSource };
type Callback = (manager: EntityManager) => Promise<unknown>;

const MAX_CONTROL_LENGTH = 24;

const patched = new WeakSet<object>();

/** The runners on which the app has a real transaction open. */
const hosts = new Set<QueryRunner>();

/** Hosts whose statements have gone to a transaction of ours, and not to their own. */
const diverted = new WeakMap<QueryRunner, Transaction>();

let followers = 0;

export const appHasTransaction = () => hosts.size > 0;

export const hasOwnTransaction = (runner: QueryRunner) => hosts.has(runner);

/** TypeORM 0.3 and 1 have different names for it. */
export function dataSourceOf(manager: EntityManager): DataSource {
  return (manager as Manager).dataSource ?? (manager as Manager).connection;
}

/** While any resumable handler runs, the callbacks of the app's transactions know which one they are in. */
export function followAppTransactions(change: 1 | -1): void {
  followers += change;
}

export function patchTypeorm(dataSource: DataSource): void {
  const once = (target: object, patch: (target: never) => void) => {
    if (!patched.has(target)) patch(target as never);
    patched.add(target);
  };
  once(Object.getPrototypeOf(dataSource.createQueryRunner()) as object, patchRunners);
  once(Object.getPrototypeOf(dataSource.manager) as object, patchManagers);
  once(dataSource, patchDataSource);
}

function ambient(driver: unknown, runner?: QueryRunner): Transaction | undefined {
  const transaction = currentScope()?.transaction;
  return transaction && transaction.dataSource.driver === driver && transaction.takes(runner)
    ? transaction
    : undefined;
}

function transactionOf(runner: Runner): Transaction | undefined {
  const joined = ambient(runner.driver, runner) ?? joinedBy.get(runner);
  return joined?.takes(runner) ? joined : undefined;
}

function wrap<This>(
  prototype: object,
  name: string,
  wrapper: (self: This, native: () => Promise<unknown>, args: unknown[]) => Promise<unknown>,
): void {
  const methods = prototype as Record<string, Method<This>>;
  const original = methods[name]!;
  methods[name] = function (...args) {
    return wrapper(this, () => original.apply(this, args), args);
  };
}

function patchRunners(prototype: Runner): void {
  wrap<Runner>(prototype, 'connect', (runner, native) => {
    const transaction = transactionOf(runner);
    return transaction ? transaction.work.connect().then(({ raw }) => raw) : native();
  });

  wrap<Runner>(prototype, 'query', (runner, native, [text, parameters]) => {
    const transaction = runner.isReleased ? undefined : transactionOf(runner);
    // TypeORM begins and ends its transactions with these statements, and so may the app.
    const control = (text as string).length <= MAX_CONTROL_LENGTH ? kindOf(text as string) : undefined;
    if (control === 'begin' && !transaction) return native().then((result) => (hosts.add(runner), result));
    if ((control === 'commit' || control === 'rollback') && hosts.has(runner))
      return endTransaction(runner, native, control === 'commit');
    const writes = currentScope()?.writes;
    if ((writes || (transaction && hosts.has(runner))) && kindOf(text as string) === 'write') {
      writes?.set(runner, transaction);
      if (transaction && transaction !== joinedBy.get(runner)) diverted.set(runner, transaction);
    }
    return transaction ? transaction.work.query(runner, text as string, parameters, native) : native();
  });

  // An open stream would hold up every later statement on the one connection, so its rows are read first.
  wrap<Runner>(prototype, 'stream', async (runner, native, [text, parameters, onEnd]) => {
    if (!transactionOf(runner)) return native();
    const rows = (await runner.query(text as string, parameters as unknown[])) as unknown[];
    await (onEnd as (() => unknown) | undefined)?.();
    return Readable.from(rows);
  });

  wrap<Runner>(prototype, 'startTransaction', (runner, native, [isolation]) => {
    const transaction = transactionOf(runner);
    if (!transaction) return native();
    if (!hosts.has(runner)) joinedBy.set(runner, transaction);
    return transaction.work.begin(runner, isolation as string | undefined);
  });

  wrap<Runner>(prototype, 'commitTransaction', (runner, native) => endTransaction(runner, native, true));
  wrap<Runner>(prototype, 'rollbackTransaction', (runner, native) => endTransaction(runner, native, false));

  wrap<Runner>(prototype, 'release', (runner, native) => {
    const transaction = joinedBy.get(runner);
    if (hosts.delete(runner)) return Promise.resolve(transaction?.rollBack()).then(native);
    if (!transaction?.work.levels.topOf(runner)) return native();
    return transaction.work.end(runner, false).then(() => runner.release());
  });
}

async function endTransaction(runner: Runner, native: () => Promise<unknown>, commit: boolean) {
  const transaction = transactionOf(runner);
  if (transaction && (!hosts.has(runner) || transaction.work.levels.topOf(runner))) {
    await transaction.work.end(runner, commit);
    if (hosts.has(runner)) setRunnerState(runner, { isTransactionActive: true });
    return;
  }
  if (!commit)
    diverted.get(runner)?.work.fail('The app rolled back a transaction whose writes had joined ours');
  const adopted = joinedBy.get(runner);
  try {
    await outsideScope(() => (adopted?.isOpen ? endAdopted(runner, adopted, native, commit) : native()));
  } finally {
    if (runner.transactionDepth === 0) hosts.delete(runner);
  }
}

/** The app ends a transaction of its own, in which steps wait to be saved. */
async function endAdopted(
  runner: Runner,
  transaction: Transaction,
  native: () => Promise<unknown>,
  commit: boolean,
): Promise<void> {
  if (commit && runner.transactionDepth > 1) {
    // Only a savepoint from before the steps is released, and they go on waiting.
    joinedBy.set(runner, undefined);
    await native().finally(() => joinedBy.set(runner, transaction));
    return;
  }
  try {
    if (commit) await transaction.prepare();
  } catch (error) {
    await transaction.leave('rolled back');
    throw error;
  }
  transaction.stopJoining();
  try {
    await native();
  } catch (error) {
    await transaction.leave(commit ? 'in doubt' : 'rolled back');
    throw error;
  }
  await transaction.leave(commit ? 'committed' : 'rolled back');
}

function patchManagers(prototype: { transaction: Method<Manager> }): void {
  const original = prototype.transaction;
  prototype.transaction = function (...args) {
    const runner = this.queryRunner as Runner | undefined;
    const transaction = runner ? transactionOf(runner) : ambient(dataSourceOf(this).driver);
    if (!transaction && followers === 0) return original.apply(this, args);

    const follow =
      (callback: Callback): Callback =>
      (manager) =>
        transaction
          ? inScope({ level: transaction.work.levels.topOf(manager.queryRunner!) }, () => callback(manager))
          : withScope({ host: manager.queryRunner }, () => callback(manager));
    const followed = args.map((arg) => (typeof arg === 'function' ? follow(arg as Callback) : arg));
    if (!transaction) return original.apply(this, followed);
    const hooks = delayCommitHooks();
    if (hooks) transaction.work.attach(hooks);
    return withScope({}, () =>
      transaction.enter(() => transaction.work.alone(() => original.apply(this, followed))),
    );
  };
}

function patchDataSource(dataSource: DataSource): void {
  const create = dataSource.createQueryRunner.bind(dataSource);
  dataSource.createQueryRunner = (mode) => {
    const runner = create(mode);
    const transaction = ambient(dataSource.driver);
    if (!transaction) return runner;
    joinedBy.set(runner, transaction);
    // TypeORM names a mode for a read, which may lock rows only in a transaction. For a `save` it names
    // none, and the `save` must begin a nested transaction so that it stays all or nothing.
    if (mode !== undefined) setRunnerState(runner, { isTransactionActive: true });
    return runner;
  };
}
