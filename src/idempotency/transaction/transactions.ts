import type { DataSource, EntityManager, QueryRunner } from 'typeorm';
import type { Connection } from '../../shared/mysql/connection.js';
import type { Log } from '../../shared/mysql/database.js';
import { DatabaseUnavailableError } from '../../shared/mysql/errors.js';
import { UnrecordedExecution } from '../core/unrecorded-execution.js';
import type { Policy, Settings } from '../options.js';
import { appHasTransaction, followCallers, stepInTransaction } from './own-transactions.js';
import { TransactionPool } from './pool.js';
import { joinOuter } from './routing.js';
import { stateOf, type RunnerState } from './runner-state.js';
import { currentScope, withScope } from './scope.js';
import { Transaction, type TransactionOwner } from './transaction.js';
import { delayCommitHooks } from './typeorm-transactional.patch.js';
import { patchTypeorm } from './typeorm.patch.js';

/** Begins and finds transactions on the app's DataSource. */
export class Transactions {
  private readonly pool: TransactionPool;

  constructor(
    readonly dataSource: DataSource,
    private readonly settings: Settings,
    private readonly log: Log,
  ) {
    patchTypeorm(dataSource);
    this.pool = new TransactionPool(dataSource, settings.leaseMs, log);
  }

  /** Call at boot for each route. */
  expect({ mode }: Policy): void {
    if (mode !== 'plain') followCallers();
  }

  /** It takes a connection at its first statement. */
  create(owner: TransactionOwner): Transaction {
    return new Transaction(this.dataSource, this.pool, owner, this.log);
  }

  /** For the writes that a batch of requests share, on a connection where a transaction has begun. */
  createOn(connection: Connection): Transaction {
    const policy = {
      ...this.settings,
      handler: 'A shared onCommit write',
      isolation: 'READ COMMITTED',
    } as const;
    return new Transaction(this.dataSource, connection, { policy }, this.log);
  }

  /** The open transaction that the running code is in: one of ours, or the runner of the app's own. */
  current(): Transaction | QueryRunner | undefined {
    const transaction = currentScope()?.transaction;
    return transaction?.dataSource === this.dataSource && transaction.isOpen ? transaction : this.outer();
  }

  /** Runs a handler in its transaction, which first takes in that of an outer interceptor. */
  runHandler<T>(transaction: Transaction, handler: () => T): T | Promise<T> {
    const outer = this.outer();
    transaction.isHandlers = true;
    if (!outer) return transaction.enter(handler);
    return transaction.enter(async () => {
      delayCommitHooks(transaction);
      await joinOuter(transaction, outer);
      return handler();
    });
  }

  /** Runs a callback of `transaction` or `onCommit`. To TypeORM and its subscribers, its manager is in a transaction. */
  async withManager<T>(
    transaction: Transaction,
    givenTo: RunnerState['givenTo'],
    work: (manager: EntityManager) => T | Promise<T>,
  ): Promise<T> {
    const runner = this.dataSource.createQueryRunner();
    Object.assign(stateOf(runner), { transaction, givenTo });
    try {
      await transaction.enter(() => runner.startTransaction());
      const result = await transaction.enter(() => work(runner.manager));
      await transaction.enter(() => runner.commitTransaction());
      return result;
    } catch (error) {
      await runner.rollbackTransaction().catch(() => undefined);
      throw error;
    } finally {
      // Work that was not awaited may use the manager until the end.
      transaction.listeners.unshift(() => {
        stateOf(runner).transaction = undefined;
        return runner.release();
      });
    }
  }

  /** Runs the function of `execution.transaction`, and commits it through `commit`. */
  async runStep<T>(
    name: string,
    transaction: Transaction,
    work: (manager: EntityManager) => T | Promise<T>,
    commit: (result: T) => Promise<void> = () => transaction.commit(),
  ): Promise<T> {
    try {
      if (this.current()) throw stepInTransaction(name);
      const result = await this.withManager(transaction, 'transaction', work);
      await commit(result);
      return result;
    } catch (error) {
      // TypeORM and the app wrap the error of an outage, which the attempt must recognise.
      throw transaction.failure instanceof DatabaseUnavailableError ? transaction.failure : error;
    } finally {
      await transaction.rollBack();
    }
  }

  /** Runs the function of a step, and refuses its writes to a transaction that was open before it. */
  guardStep<T>(name: string, work: () => T | Promise<T>): T | Promise<T> {
    const transaction = currentScope()?.transaction;
    if (!transaction && !appHasTransaction()) return work();
    return withScope({ step: { name, transaction, startedAt: performance.now() } }, work);
  }

  /** For a call that has no key. */
  unrecordedExecution(policy?: Policy): UnrecordedExecution {
    const owner = { policy: policy ?? { ...this.settings, handler: 'A handler' } };
    return new UnrecordedExecution((work, name = 'onCommit') => this.runStep(name, this.create(owner), work));
  }

  close(): Promise<void> {
    return this.pool.close();
  }

  private outer(): QueryRunner | undefined {
    const runner = currentScope()?.outer as (QueryRunner & { driver: unknown }) | undefined;
    return runner?.driver === this.dataSource.driver && stateOf(runner).own ? runner : undefined;
  }
}
