import { setTimeout as sleep } from 'node:timers/promises';
import type { QueryOptions, ResultSetHeader } from 'mysql2';
import type { Connection } from '../../shared/mysql/connection.js';
import { DEADLINE_MS, noAnswer } from '../../shared/mysql/database.js';
import { atMost, withDeadline } from '../../shared/mysql/deadline.js';
import { classify, isLockWaitTimeout, isServerError, isTableFull } from '../../shared/mysql/errors.js';
import { sql, type Sql } from '../../shared/mysql/sql.js';
import type { Isolation } from '../options.js';
import { outsideTransaction } from './hooks.js';
import { TransactionPool } from './pool.js';
import type { Statement } from './statements.js';
import type { JoinedTransaction } from './joined-transaction.js';

/** A statement as the driver takes it, and its answer. */
export type Query = [text: string | QueryOptions, values?: unknown];
export type Answer = [rows: unknown, fields?: unknown];

/** The flag by which MySQL's answers say that a transaction is open. */
const IN_TRANSACTION = 1;

const TICK_MS = 250;
const ROLLBACK_WAIT_MS = 1000;

/** How long work that cannot be repeated keeps its connection and its locks in the hope of disk space. */
const MAX_SPACE_WAIT_MS = 60_000;

export const textOf = ([text]: Query) => (typeof text === 'string' ? text : text.sql);

export function sendOn(raw: Connection['raw'], [text, values]: Query): Promise<Answer> {
  return new Promise((resolve, reject) => {
    // Otherwise `strictTransactions` would take these bytes for a message to another system.
    outsideTransaction(() =>
      raw.query(text as string, values as unknown[], (error, ...answer) =>
        error ? reject(error) : resolve(answer),
      ),
    );
  });
}

/**
 * The one connection of a transaction. It takes one statement at a time, and makes the transaction fail when
 * MySQL has ended it. Its source is our pool, or the connection of a batch, on which a transaction is open already.
 */
export class TransactionConnection {
  connection?: Connection;
  /** The level of the app's sessions. It is known once the transaction has begun. */
  defaultIsolation: Isolation = 'REPEATABLE READ';
  /** A statement that can commit was sent, and MySQL has not confirmed that it did not. */
  mayHaveCommitted = false;
  hasClosedKey = false;
  private holdsLocks = false;
  private isDirty = false;
  private isClosed = false;
  private underWay?: Promise<unknown>;
  private abort?: (error: unknown) => void;
  private timer?: NodeJS.Timeout;
  private stalledMs = 0;
  private usedAt = 0;
  /** Whether the last statement was ours, which leaves nothing of the app's `ROW_COUNT()`. */
  wasLastOurs = false;

  constructor(
    private readonly transaction: JoinedTransaction,
    private readonly source: TransactionPool | Connection,
  ) {
    if (!(source instanceof TransactionPool)) this.connection = source;
  }

  /** Resolves to the level in force, which without `isolation` is that of the app's sessions. */
  async begin(isolation: Isolation | undefined): Promise<Isolation> {
    const { source } = this;
    try {
      if (!(source instanceof TransactionPool)) return isolation!;
      const connection = this.connection ?? (await source.borrow());
      if (this.isClosed) connection.release();
      else this.connection = connection;
      this.transaction.assertAlive();
      this.timer ??= setInterval(() => this.tick(source.heartbeatMs), TICK_MS).unref();
      ({ defaultIsolation: this.defaultIsolation } = await this.track(source.prepare(connection, isolation)));
      return isolation ?? this.defaultIsolation;
    } catch (error) {
      throw this.transaction.fail(error as Error);
    }
  }

  /** Sends a statement of the app's. */
  async send(query: Query, statement: Statement): Promise<Answer> {
    this.isDirty ||= statement.usesSession || (statement.reads && statement.writes);
    if (statement.isUnknown) return this.sendAndCheck(query);
    try {
      const answer = await this.waitingForSpace(() => this.query(query));
      this.holdsLocks ||= statement.locks && (statement.writes || !statement.usesSession);
      return answer;
    } catch (error) {
      if (this.isFatal(error) || (this.holdsLocks && !(await this.isOpen())))
        this.transaction.fail(error as Error);
      throw error;
    }
  }

  /** Sends a statement of ours. The transaction fails if it does. */
  async control(statement: Sql): Promise<ResultSetHeader> {
    try {
      return (await this.query([statement.text]))[0] as ResultSetHeader;
    } catch (error) {
      throw this.transaction.fail(error as Error);
    } finally {
      this.wasLastOurs = true;
    }
  }

  /** Undoes all that was done so far. The next statement needs `begin` again. */
  async restart(): Promise<void> {
    await this.control(sql`ROLLBACK`);
    this.holdsLocks = false;
  }

  /** A full disk rolls back only the statement, so one can be sent again where the app's function cannot be called again. */
  async waitingForSpace<T>(send: () => Promise<T>): Promise<T> {
    const { patience } = this.transaction;
    for (let waitedMs = 0; ; waitedMs += TICK_MS) {
      try {
        return await send();
      } catch (error) {
        if (!patience || !isTableFull(error) || waitedMs > MAX_SPACE_WAIT_MS) throw error;
      }
      if (waitedMs === 0) patience.onOutage();
      await sleep(TICK_MS);
    }
  }

  /** Notes that the connection is in use until `work` has ended. */
  track<T>(work: Promise<T>): Promise<T> {
    const tracked = new Promise<T>((resolve, reject) => {
      this.abort = reject;
      work.then(resolve, reject);
    }).finally(() => {
      this.underWay = undefined;
      this.stalledMs = 0;
      this.usedAt = performance.now();
    });
    return (this.underWay = tracked);
  }

  /** It never rejects. If MySQL does not confirm the rollback, closing the connection has the same effect. */
  async rollBack(): Promise<void> {
    const { connection, underWay, transaction } = this;
    this.isClosed = true;
    if (!connection) return;
    try {
      if (underWay) await withDeadline(Promise.allSettled([underWay]), ROLLBACK_WAIT_MS, noAnswer);
      // A connection to a demoted primary still answers, and must not go back to the pool.
      if (classify(transaction.failure) === 'connection') throw noAnswer();
      await withDeadline(connection.write(sql`ROLLBACK`), DEADLINE_MS, noAnswer);
      await this.close();
    } catch {
      this.destroy();
    }
  }

  async commit(): Promise<void> {
    await this.track(this.connection!.write(sql`COMMIT`));
    await this.close();
  }

  private async close(): Promise<void> {
    clearInterval(this.timer);
    if (this.source instanceof TransactionPool) await this.source.giveBack(this.connection!, this.isDirty);
  }

  destroy(): void {
    clearInterval(this.timer);
    this.connection!.destroy();
    // The driver never answers a statement whose connection was destroyed.
    this.abort?.(this.transaction.failure);
  }

  private query(query: Query): Promise<Answer> {
    this.transaction.assertAlive();
    this.wasLastOurs = false;
    return this.track(sendOn(this.connection!.raw, query));
  }

  /**
   * Sends a statement that may end the transaction, such as a CALL. First the key is closed to retries, inside the
   * transaction, so that whatever commits the handler's writes commits that too. A savepoint that is gone
   * afterwards shows that the transaction has ended.
   */
  private async sendAndCheck(query: Query): Promise<Answer> {
    const { transaction } = this;
    const connection = this.connection!;
    if (!(this.source instanceof TransactionPool))
      throw transaction.refuse(
        'it sent a statement that may commit, such as a CALL, and a shared write may be called again',
        'Send single SELECT, INSERT, UPDATE and DELETE statements, or use onCommit without an item',
      );
    await this.track(this.closeKey()).catch((error: Error) => Promise.reject(transaction.fail(error)));
    await this.control(sql`SAVEPOINT onceover_check`);
    this.mayHaveCommitted = this.holdsLocks = true;
    const [result] = await Promise.allSettled([this.query(query)]);
    if (result.status === 'rejected' && this.isFatal(result.reason))
      throw transaction.fail(result.reason as Error);
    this.wasLastOurs = true;
    try {
      await this.track(connection.write(sql`RELEASE SAVEPOINT onceover_check`));
    } catch (error) {
      if (classify(error) === 'connection') throw transaction.fail(error as Error);
      await atMost(DEADLINE_MS, this.keepKeyClosed(connection)).catch(() => undefined);
      throw transaction.refuse(
        'a statement or a procedure ended its transaction, and may have committed. Its key will not run again by itself',
        'Leave COMMIT, ROLLBACK, START TRANSACTION and DDL out of it',
      );
    }
    this.mayHaveCommitted = false;
    if (result.status === 'rejected') throw result.reason;
    return result.value;
  }

  private async closeKey(): Promise<void> {
    this.hasClosedKey = true;
    await this.transaction.owner.setResumable?.(this.connection!, false);
  }

  /** A procedure may have rolled our write to the key back, and then committed writes of its own. */
  private async keepKeyClosed(connection: Connection): Promise<void> {
    await connection.write(sql`ROLLBACK`);
    await this.closeKey();
    await connection.write(sql`COMMIT`);
  }

  /** Whether the transaction cannot go on after this error, even if the app catches it. */
  private isFatal(error: unknown): boolean {
    const kind = classify(error);
    // A batch waits only a second for a lock, so it is tried again and the app's answer to that error is ignored.
    if (!(this.source instanceof TransactionPool)) return kind !== 'rejected';
    // After a timeout in the driver, MySQL is still running the statement.
    return (
      !isServerError(error) || kind === 'connection' || (kind === 'contention' && !isLockWaitTimeout(error))
    );
  }

  private async isOpen(): Promise<boolean> {
    const answer = await this.control(sql`DO 0`).catch(() => undefined);
    return ((answer?.serverStatus ?? 0) & IN_TRANSACTION) !== 0;
  }

  private tick(heartbeatMs: number): void {
    if (this.underWay || this.isClosed) return;
    // Counted in ticks, so that a blocked event loop adds little.
    this.stalledMs = this.transaction.isWaiting ? this.stalledMs + TICK_MS : 0;
    this.transaction.checkProgress(this.stalledMs);
    if (performance.now() - this.usedAt < heartbeatMs) return;
    this.usedAt = performance.now();
    this.wasLastOurs = true;
    this.connection!.write(sql`DO 0`).catch((error: Error) => this.transaction.fail(error));
  }
}
