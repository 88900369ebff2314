// Every statement of TypeORM's goes to the connection that its query runner gives. Inside a transaction of ours
// the runner gives a stand-in, so TypeORM's own methods, loggers and subscribers run as they always do.
import { Readable } from 'node:stream';
import type { DataSource, QueryRunner, SelectQueryBuilder } from 'typeorm';
import { afterCommit, outsideTransaction } from './hooks.js';
import { RoutingConnection } from './routing.js';
import { noteOwnBegin, noteOwnEnd, noteOwnStatement, stateOf } from './runner-state.js';
import { Savepoint } from './savepoints.js';
import { currentScope, enterScope, inScope } from './scope.js';
import { textOf, type Query } from './connected-transaction.js';
import { JoinedTransaction } from './joined-transaction.js';
import { delayCommitHooks } from './typeorm-transactional.patch.js';

type Runner = QueryRunner & { driver: unknown };
/** A manager or a query builder. */
type Sender = { queryRunner?: Runner; dataSource?: DataSource; connection?: DataSource };
type Method = (this: unknown, ...args: unknown[]) => unknown;

const patched = new WeakSet<object>();
const isNew = (target: object) => !patched.has(target) && patched.add(target);

/** Set while a query builder's statement asks for its connection. */
let isFromTypeorm = false;

export function patchTypeorm(dataSource: DataSource): void {
  const { queryResultCache: cache } = dataSource;
  if (cache && isNew(cache)) patchCache(cache, dataSource);
  const runner = dataSource.createQueryRunner();
  if (!isNew(Object.getPrototypeOf(runner))) return;
  patchRunners(Object.getPrototypeOf(runner));
  patchBroadcasters(Object.getPrototypeOf(runner.broadcaster));
  patchManagers(Object.getPrototypeOf(runner.manager));
  patchSelects(Object.getPrototypeOf(dataSource.createQueryBuilder()));
  patchInserts(Object.getPrototypeOf(dataSource.createQueryBuilder().insert()));
}

function wrap<This>(
  target: object,
  name: string,
  wrapper: (self: This, native: Method, args: unknown[]) => unknown,
) {
  const methods = target as Record<string, Method>;
  const native = methods[name]!;
  methods[name] = function (...args) {
    return wrapper(this as This, native, args);
  };
}

/** The transaction of ours that the running code's queries on this driver must join. */
function ambient(driver: unknown): JoinedTransaction | undefined {
  const transaction = currentScope()?.transaction;
  return transaction instanceof JoinedTransaction &&
    transaction.dataSource.driver === driver &&
    transaction.governsWork
    ? transaction
    : undefined;
}

const transactionOf = (runner: Runner) => stateOf(runner).transaction ?? ambient(runner.driver);

/** TypeORM 1 and 0.3 have different names for it. */
const dataSourceOf = ({ dataSource, connection }: Sender) => (dataSource ?? connection)!;

const transactionOfSender = (sender: Sender) =>
  sender.queryRunner ? transactionOf(sender.queryRunner) : ambient(dataSourceOf(sender).driver);

function patchRunners(prototype: object): void {
  wrap<Runner>(prototype, 'connect', (runner, native) => {
    const transaction = transactionOf(runner);
    const connect = () => native.call(runner);
    if (!transaction) return connect();
    return Promise.resolve(new RoutingConnection(transaction, runner, isFromTypeorm, connect));
  });

  wrap<Runner>(prototype, 'query', async (runner, native, args) => {
    if (!transactionOf(runner)) noteOwnStatement(runner, textOf(args as Query));
    // Query builders ask for a structured result, and `query` calls `connect` before it first waits.
    isFromTypeorm = args[2] === true;
    try {
      return native.apply(runner, args);
    } finally {
      isFromTypeorm = false;
    }
  });

  // An open stream would hold up every later statement on the one connection, so its rows are read first.
  wrap<Runner>(prototype, 'stream', async (runner, native, args) => {
    if (!transactionOf(runner)) return native.apply(runner, args);
    const [text, values, onEnd] = args as [string, unknown[], (() => unknown)?];
    const { records } = await runner.query(text, values, true).finally(onEnd);
    return Readable.from(records);
  });

  wrap<Runner>(prototype, 'startTransaction', (runner, native, [isolation]) => {
    const transaction = transactionOf(runner);
    const scope = currentScope();
    if (!transaction) noteOwnBegin(runner);
    else if (!scope?.call || scope.call.runner) enterScope({ ...scope, begunOn: runner });
    // The route's level takes the place of the DataSource's.
    return native.call(runner, isolation ?? transaction?.policy.isolation);
  });

  wrap<Runner>(prototype, 'release', (runner, native) => {
    const state = stateOf(runner);
    if (state.transaction?.isOpen && !state.givenTo)
      state.transaction.refuse(
        'it released a query runner whose transaction was open',
        'Commit or roll back first',
      );
    noteOwnEnd(runner);
    // Releasing may hand the connection to another request, which `strictTransactions` must not blame on the handler.
    return outsideTransaction(() => native.call(runner));
  });
}

function patchBroadcasters(prototype: object): void {
  wrap<{ queryRunner: QueryRunner }>(prototype, 'broadcast', (broadcaster, native, args) => {
    const state = args[0] === 'AfterTransactionCommit' ? stateOf(broadcaster.queryRunner) : undefined;
    if (!state?.mutesCommitEvent) return native.apply(broadcaster, args);
    state.mutesCommitEvent = false;
    return Promise.resolve();
  });
}

function patchManagers(prototype: object): void {
  for (const name of ['transaction', 'save', 'remove', 'softRemove', 'recover']) {
    wrap<Sender>(prototype, name, (manager, native, args) => {
      const transaction = transactionOfSender(manager);
      const isSave = name !== 'transaction';
      // Without a scope of its own, the app's transaction would also show in the async context of its caller.
      if (!transaction)
        return isSave ? native.apply(manager, args) : inScope({}, () => native.apply(manager, args));
      // typeorm-transactional gives repositories the manager of its transaction, even in `outsideTransaction`.
      if (currentScope()?.left === transaction)
        return native.apply(dataSourceOf(manager).createEntityManager(), args);
      const call = isSave ? new Savepoint('save') : new Savepoint('callback', delayCommitHooks(transaction));
      return transaction.runCall(call, () => native.apply(manager, args));
    });
  }
}

/** Like a `save`, an insert reads its rows back, for their defaults. */
function patchInserts(prototype: object): void {
  wrap<Sender>(prototype, 'execute', (insert, native) => {
    const execute = () => native.call(insert);
    return transactionOfSender(insert)?.runCall(new Savepoint('save'), execute) ?? execute();
  });
}

/** TypeORM lets a read lock rows only if its runner is in a transaction. */
function patchSelects(prototype: object): void {
  type Select = Pick<SelectQueryBuilder<object>, 'expressionMap'> & { queryRunner?: QueryRunner };
  wrap<Select>(prototype, 'obtainQueryRunner', (select, native) => {
    const runner = native.call(select) as Runner;
    if (
      !select.queryRunner &&
      select.expressionMap.lockMode?.startsWith('pessimistic') &&
      ambient(runner.driver)
    )
      Object.assign(runner, { isTransactionActive: true });
    return runner;
  });
}

/** The query cache belongs to all requests, so it does not join. It gets no rows that may yet be rolled back. */
function patchCache(cache: object, dataSource: DataSource): void {
  const runnerArguments = { getFromCache: 1, storeInCache: 2, remove: 1, clear: 0 };
  for (const [name, index] of Object.entries(runnerArguments)) {
    wrap(cache, name, async (self, native, args) => {
      const transaction = ambient(dataSource.driver);
      if (!transaction) return native.apply(self, args);
      const call = async () => {
        const runner = dataSource.createQueryRunner();
        try {
          return await native.apply(self, Object.assign([...args], { [index]: runner }));
        } finally {
          await runner.release();
        }
      };
      // Until the commit, another request can cache the old rows again, so a removal is made twice.
      if (transaction.hasWritten && name !== 'getFromCache') void afterCommit(call);
      return transaction.hasWritten && name === 'storeInCache' ? undefined : outsideTransaction(call);
    });
  }
}
