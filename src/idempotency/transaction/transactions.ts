import type { EntityManager } from 'typeorm';
import type { Connection } from '../../shared/mysql/connection.js';
import type { Database } from '../../shared/mysql/database.js';
import { DatabaseUnavailableError } from '../../shared/mysql/errors.js';
import type { Settings } from '../options.js';
import { JoinedTransaction } from './joined-transaction.js';
import { TransactionPool } from './pool.js';
import { outerRunner, stepInTransaction } from './runner-state.js';
import { currentScope, inScope } from './scope.js';
import { SuppliedTransaction } from './supplied-transaction.js';
import type { Transaction, TransactionOwner } from './transaction.js';
import { patchTypeorm } from './typeorm.patch.js';

/** Begins the transactions of one module: on the app's DataSource, or through its `transaction` option. */
export class Transactions {
  readonly pool: TransactionPool;

  constructor(
    private readonly database: Database,
    private readonly settings: Settings,
  ) {
    patchTypeorm(database.appDataSource);
    this.pool = new TransactionPool(database, settings.leaseMs);
  }

  /** The transaction takes no connection until it needs one. */
  create(owner: TransactionOwner): Transaction {
    if (this.settings.transaction) return new SuppliedTransaction(owner, this.database, this.settings);
    return new JoinedTransaction(owner, this.database, this.pool);
  }

  /** For the writes that a batch of requests share, on a connection where a transaction has begun. */
  createOn(connection: Connection): Transaction {
    const policy = {
      ...this.settings,
      handler: 'A shared onCommit write',
      isolation: 'READ COMMITTED',
    } as const;
    return new JoinedTransaction({ policy }, this.database, undefined, connection);
  }

  /** Whether the running code is in an open transaction: one of ours, or the app's own. */
  get isInside(): boolean {
    return (
      currentScope()?.transaction?.isOpen === true || outerRunner(this.database.appDataSource) !== undefined
    );
  }

  /**
   * Runs `work` in `transaction`, and commits through `commit`. `name` is that of an `execution.transaction` step, and
   * is unset for the `onCommit` writes of a call without a key.
   */
  async runStep<T>(
    name: string | undefined,
    transaction: Transaction,
    work: (manager: EntityManager) => T | Promise<T>,
    commit: (result: T) => Promise<void> = () => transaction.commit(),
  ): Promise<T> {
    try {
      if (name !== undefined && this.isInside) throw stepInTransaction(name);
      if (name !== undefined && this.settings.url !== undefined && !this.settings.transaction)
        throw new Error(
          `execution.transaction("${name}") beside url needs the module's transaction option, or the app's ORM would write outside it`,
        );
      const result = await transaction.runCallback(work, name);
      await commit(result);
      return result;
    } catch (error) {
      // TypeORM and the app wrap the error of an outage, which the attempt must recognise.
      throw transaction.failure instanceof DatabaseUnavailableError ? transaction.failure : error;
    } finally {
      await transaction.rollBack();
    }
  }

  /** Runs a step's function, and refuses its writes to a transaction that was open before it. */
  guardStep<T>(name: string, work: () => T): T {
    const transaction = currentScope()?.transaction;
    if (transaction instanceof SuppliedTransaction && transaction.isOpen) throw stepInTransaction(name);
    return inScope({ step: { name, transaction, startedAt: performance.now() } }, work);
  }
}
