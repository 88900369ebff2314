import type { PoolConnection } from 'mysql2';
import type { DataSource, EntityManager, QueryRunner } from 'typeorm';
import { classify, DatabaseUnavailableError } from './errors.js';
import { Session } from './session.js';
import { sql, type Sql } from './sql.js';

/**
 * MySQL closes a connection that is silent for this long and rolls its transaction back. That bounds
 * how long a paused or cut-off process can hold locks, and how late a stalled statement can arrive.
 */
export const SILENCE_LIMIT_S = 4;

// READ COMMITTED takes no gap locks, which batched statements would deadlock on.
const SET_UP = [
  sql`SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED`,
  sql`SET SESSION autocommit=1, innodb_lock_wait_timeout=1,
      wait_timeout=${SILENCE_LIMIT_S}, net_read_timeout=${SILENCE_LIMIT_S}, net_write_timeout=${SILENCE_LIMIT_S}`,
];

const prepared = new WeakSet<PoolConnection>();

export function hangUp(raw: PoolConnection): void {
  raw.destroy();
  // The driver only half-closes its socket, which a stalled peer would keep open for ever.
  (raw as PoolConnection & { stream?: { destroy(): void } }).stream?.destroy();
}

/**
 * MySQL has already rolled back after a deadlock. If the app's code swallowed that error, its later
 * statements would commit one by one, so they and the COMMIT fail with it too.
 */
export function failOnceRolledBack(runner: QueryRunner): void {
  const query = runner.query.bind(runner) as (...args: unknown[]) => Promise<unknown>;
  let broken: Error | undefined;
  runner.query = (async (...args: unknown[]) => {
    if (broken) throw broken;
    try {
      return await query(...args);
    } catch (error) {
      if (classify(error) !== 'rejected') broken = error as Error;
      throw error;
    }
  }) as typeof runner.query;
}

/** A pooled connection, on loan for one try at a piece of work. */
export class Connection extends Session {
  private inTransaction = false;
  private closed = false;
  private readonly lastWrites: Sql[] = [];

  constructor(
    private readonly raw: PoolConnection,
    private readonly appDataSource: DataSource,
  ) {
    super();
  }

  protected query(text: string): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (this.closed) return reject(new DatabaseUnavailableError('the connection was dropped'));
      this.raw.query(text, (error, result) => (error ? reject(error) : resolve(result)));
    });
  }

  async prepare(): Promise<void> {
    if (prepared.has(this.raw)) return;
    for (const statement of SET_UP) await this.write(statement);
    prepared.add(this.raw);
  }

  async transaction<T>(work: () => Promise<T>): Promise<T> {
    this.inTransaction = true;
    await this.query('START TRANSACTION');
    const result = await work();
    await this.rowsOfEach([...this.lastWrites, sql`COMMIT`]);
    this.inTransaction = false;
    return result;
  }

  /** They go with the COMMIT, which MySQL does not reach if one of them fails. */
  override async writeLast(statements: readonly Sql[]): Promise<void> {
    this.lastWrites.push(...statements);
  }

  /** A transaction on this connection that the app's entities and subscribers can take part in. */
  async managedTransaction<T>(work: (manager: EntityManager) => Promise<T>): Promise<T> {
    const runner = this.appDataSource.createQueryRunner();
    runner.connect = () => Promise.resolve(this.raw);
    failOnceRolledBack(runner);
    try {
      this.inTransaction = true;
      await runner.startTransaction();
      const result = await work(runner.manager);
      await runner.commitTransaction();
      this.inTransaction = false;
      return result;
    } finally {
      await runner.release();
    }
  }

  async rollBack(): Promise<void> {
    if (this.inTransaction) await this.query('ROLLBACK');
  }

  release(): void {
    if (!this.closed) this.raw.release();
    this.closed = true;
  }

  destroy(): void {
    if (this.closed) return;
    this.closed = true;
    hangUp(this.raw);
  }
}
