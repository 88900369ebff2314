import type { PoolConnection } from 'mysql2';
import type { DataSource, EntityManager, QueryRunner } from 'typeorm';
import { Connection } from '../../shared/mysql/connection.js';
import type { Log } from '../../shared/mysql/database.js';
import { sql } from '../../shared/mysql/sql.js';
import { appHasTransaction, dataSourceOf, hasOwnTransaction, patchTypeorm } from './typeorm.patch.js';
import { UnrecordedExecution } from '../core/unrecorded-execution.js';
import type { Policy, Settings } from '../options.js';
import { AppPool } from './app-pool.js';
import type { Participant } from './levels.js';
import { PoolLink } from './link.js';
import { currentScope, outsideScope, withScope } from './scope.js';
import { joinedBy, Transaction } from './transaction.js';

/** Makes a participant wait for the transaction that some work wrote in. */
export type Attach = (participant: Participant) => void;

export interface Watched<T> {
  result: T;
  /** Present if the work wrote in a transaction that is still open. */
  attach?: Attach;
  /** That transaction is on another DataSource, so nothing of ours can be written in it. */
  isElsewhere?: boolean;
}

/** Begins and finds transactions on the app's DataSource. */
export class Transactions {
  readonly pool: AppPool;

  constructor(
    readonly dataSource: DataSource,
    _settings: Settings,
    private readonly log: Log,
  ) {
    patchTypeorm(dataSource);
    this.pool = new AppPool(dataSource);
  }

  /**
   * On a connection of the app's pool. A handler is written as if each statement and transaction saw all
   * that was committed before it. One snapshot for all of them would let a count that follows a lock be stale.
   */
  create(isolation: string | null = 'READ COMMITTED'): Transaction {
    const { isolationLevel } = this.dataSource.options as { isolationLevel?: string };
    return new Transaction(
      this.dataSource,
      new PoolLink(this.pool, isolationLevel ?? isolation ?? undefined),
      this.log,
    );
  }

  expect(_policy: Policy): void {}

  async close(): Promise<void> {}

  unrecordedExecution(policy?: Policy): UnrecordedExecution {
    return new UnrecordedExecution((work) => this.run(work), policy);
  }

  /** On a connection of ours. */
  createOn(connection: Connection): Transaction {
    const open = () => connection.write(sql`START TRANSACTION`).then(() => connection);
    return new Transaction(this.dataSource, { open, isolation: 'READ COMMITTED' }, this.log);
  }

  /** The transaction of ours that the running code is in. */
  current(): Transaction | undefined {
    const transaction = currentScope()?.transaction;
    return transaction?.dataSource === this.dataSource && transaction.isOpen ? transaction : undefined;
  }

  /** Runs `work` in a transaction: a nested one if the running code is in any, so that it needs no second connection. */
  async run<T>(
    work: (manager: EntityManager, attach: Attach) => Promise<T>,
    wasCommitted?: () => Promise<boolean>,
  ): Promise<T> {
    const outer = this.current() ?? this.enclosingHost();
    if (outer) {
      const attach: Attach = (participant) => outer.work.attach(participant);
      return outer.enter(() => this.dataSource.transaction((manager) => work(manager, attach)));
    }
    // It is written as a transaction, so it has the session's level, as one of the app's own would.
    const transaction = this.create(null);
    let result: T;
    try {
      result = await transaction.start(() =>
        work(transaction.manager, (participant) => transaction.work.attach(participant)),
      );
    } catch (error) {
      await transaction.rollBack();
      throw error;
    }
    await transaction.commit(wasCommitted);
    return result;
  }

  async watch<T>(work: () => T | Promise<T>): Promise<Watched<T>> {
    if (!appHasTransaction() && !this.current()) return { result: await work() };
    const outerWrites = currentScope()?.writes;
    const writes = new Map<QueryRunner, Transaction | undefined>();
    const result = await withScope({ writes }, work);
    let watched: Watched<T> = { result };
    for (const [runner, joined] of writes) {
      outerWrites?.set(runner, joined);
      const transaction = joined ?? this.adopt(runner);
      if (!transaction?.isOpen) continue;
      const attach: Attach = (participant) => transaction.work.attach(participant, runner);
      watched = { result, attach, isElsewhere: transaction.dataSource !== this.dataSource };
    }
    return watched;
  }

  /** typeorm-transactional makes `dataSource.manager` that of the transaction around the running code. */
  private enclosingHost(): Transaction | undefined {
    const host = this.dataSource.manager.queryRunner ?? currentScope()?.host;
    return host && dataSourceOf(host.manager) === this.dataSource ? this.adopt(host) : undefined;
  }

  /** Lets work join a transaction that the app has begun, and that the app will end. */
  private adopt(host: QueryRunner): Transaction | undefined {
    if (!hasOwnTransaction(host)) return undefined;
    const earlier = joinedBy.get(host);
    if (earlier?.isOpen) return earlier;
    const raw = outsideScope(() => host.connect() as Promise<PoolConnection>);
    const link = { open: async () => new Connection(await raw) };
    const transaction = new Transaction(dataSourceOf(host.manager), link, this.log);
    joinedBy.set(host, transaction);
    return transaction;
  }
}
