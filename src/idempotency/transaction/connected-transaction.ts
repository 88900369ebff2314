import { setTimeout as sleep } from 'node:timers/promises';
import type { QueryOptions, ResultSetHeader } from 'mysql2';
import type { Connection } from '../../shared/mysql/connection.js';
import { DEADLINE_MS, noAnswer, type Database } from '../../shared/mysql/database.js';
import { atMost, withDeadline } from '../../shared/mysql/deadline.js';
import { classify, isLockWaitTimeout, isServerError, isTableFull } from '../../shared/mysql/errors.js';
import { Sql, sql } from '../../shared/mysql/sql.js';
import { STALL_MS } from '../durations.js';
import type { Isolation } from '../options.js';
import { outsideTransaction } from './hooks.js';
import { answered, type TransactionPool } from './pool.js';
import type { Statement } from './statements.js';
import { GRACE_MS, Transaction, type TransactionOwner } from './transaction.js';

/** A statement as the driver takes it, and its answer. */
export type Query = [text: string | QueryOptions, values?: unknown];
export type Answer = [rows: unknown, fields?: unknown];

/** The flag by which MySQL's answers say that a transaction is open. */
const IN_TRANSACTION = 1;

const TICK_MS = 250;

/** How long work that cannot be repeated keeps its connection and its locks in the hope of disk space. */
const MAX_SPACE_WAIT_MS = 60_000;

export const textOf = ([text]: Query) => (typeof text === 'string' ? text : text.sql);

export function sendOn(raw: Connection['raw'], [text, values]: Query): Promise<Answer> {
  return new Promise((resolve, reject) => {
    const answer = (error: Error | null, ...result: Answer) => (error ? reject(error) : resolve(result));
    // Otherwise `strictTransactions` would take these bytes for a message to another system.
    outsideTransaction(() => raw.query(text as string, values as unknown[], answer));
  });
}

/** A transaction on a connection of ours. It sends one statement at a time, and fails when MySQL has ended it. */
export abstract class ConnectedTransaction extends Transaction {
  protected holdsLocks = false;
  /** Whether the last statement was the library's. `ROW_COUNT()` then no longer describes the app's last statement. */
  protected wasLastOurs = false;
  /** A statement that can commit was sent, and MySQL has not confirmed that it did not. */
  private mayHaveCommitted = false;
  private hasClosedKey = false;
  /** The app may have left variables, settings or named locks on the connection. */
  private isDirty = false;
  private underWay?: Promise<unknown>;
  private abort?: (error: unknown) => void;
  private readonly timer = setInterval(() => this.tick(), TICK_MS).unref();
  private stalledMs = 0;
  private usedAt = 0;

  /**
   * A shared `onCommit` write passes no `pool`. It passes its batch's `connection`, where a transaction is already
   * open.
   */
  constructor(
    owner: TransactionOwner,
    database: Database,
    private readonly pool: TransactionPool | undefined,
    protected connection?: Connection,
  ) {
    super(owner, database);
  }

  /** Whether the commit, or some of the handler's work, is waiting for other work to end. */
  protected abstract get isWaiting(): boolean;

  /** The default isolation level of the app's connections. It is known once the transaction has begun. */
  get defaultIsolation(): Isolation {
    return this.pool?.defaultIsolation ?? 'REPEATABLE READ';
  }

  override async connect(): Promise<void> {
    await this.begin(this.policy.isolation ?? 'READ COMMITTED');
    await answered(this.control(sql`DO 0`));
  }

  /** Sends a statement of ours. The transaction fails if it does. */
  async control(statement: Sql): Promise<ResultSetHeader> {
    const sending = this.use((connection) => connection.rows(statement));
    return (await sending.catch((error: Error) => Promise.reject(this.fail(error)))) as never;
  }

  override rollBack(): Promise<void> {
    // A statement such as CALL may have committed, so the attempt fails: an interceptor must not run the handler again.
    if (this.mayHaveCommitted) this.owner.onRefused?.();
    return super.rollBack();
  }

  /** Borrows a connection, whose next statement begins a transaction with this isolation, or else the app's default. */
  protected async begin(isolation: Isolation | undefined): Promise<void> {
    const { pool } = this;
    if (!pool) return;
    await this.use(async () => {
      const connection = this.connection ?? (await pool.borrow());
      if (!this.failure) await pool.prepare((this.connection = connection), isolation);
      else if (!this.connection) connection.release();
    }).catch((error: Error) => this.fail(error));
    this.assertAlive();
  }

  /** Sends a statement of the app's. */
  protected async send(query: Query, statement: Statement): Promise<Answer> {
    this.isDirty ||= statement.usesSession || statement.mayCallRoutine === true;
    if (statement.isUnknown) return this.use((connection) => this.sendAndCheck(connection, query));
    try {
      const answer = await this.waitingForSpace(({ raw }) => sendOn(raw, query), false);
      this.holdsLocks ||= statement.locks && (statement.writes || !statement.usesSession);
      return answer;
    } catch (error) {
      if (this.isFatal(error) || (this.holdsLocks && !(await this.isOpenInMysql())))
        this.fail(error as Error);
      throw error;
    }
  }

  protected sendLast(text: string): Promise<unknown> {
    return this.waitingForSpace((connection) => connection.rows(new Sql(text)));
  }

  protected async sendCommit(): Promise<void> {
    clearInterval(this.timer);
    await this.use((connection) => connection.write(sql`COMMIT`));
    await this.pool?.giveBack(this.connection!, this.isDirty);
  }

  /** If MySQL does not confirm the rollback, closing the connection has the same effect. */
  protected async sendRollback(): Promise<void> {
    const { connection, underWay } = this;
    clearInterval(this.timer);
    if (!connection) return;
    try {
      if (underWay) await withDeadline(Promise.allSettled([underWay]), GRACE_MS, noAnswer);
      // A connection to a demoted primary still answers, and must not go back to the pool.
      if (classify(this.failure) === 'connection') throw noAnswer();
      await answered(connection.write(sql`ROLLBACK`));
      await this.pool?.giveBack(connection, this.isDirty);
    } catch {
      this.disconnect();
    }
  }

  protected override disconnect(): void {
    this.connection!.destroy();
    // The driver never answers a statement whose connection was destroyed.
    this.abort?.(this.failure);
  }

  /** Runs `work` on the connection, and tracks it so that a rollback can wait for it and `disconnect` can reject it. */
  private use<T>(work: (connection: Connection) => Promise<T>, isOurs = true): Promise<T> {
    this.assertAlive();
    this.wasLastOurs = isOurs;
    return (this.underWay = new Promise<T>((resolve, reject) => {
      this.abort = reject;
      work(this.connection!).then(resolve, reject);
    }).finally(() => {
      this.underWay = undefined;
      this.stalledMs = 0;
      this.usedAt = performance.now();
    }));
  }

  /** A full disk rolls back only the statement, so with `patience` the statement is repeated for a minute. */
  private async waitingForSpace<T>(send: (connection: Connection) => Promise<T>, isOurs = true): Promise<T> {
    for (let waitedMs = 0; ; waitedMs += TICK_MS) {
      try {
        return await this.use(send, isOurs);
      } catch (error) {
        if (!this.patience || !isTableFull(error) || waitedMs > MAX_SPACE_WAIT_MS) throw error;
      }
      if (waitedMs === 0) this.patience.onOutage();
      await sleep(TICK_MS);
    }
  }

  /**
   * Sends a statement that may end the transaction, such as a CALL. First the key is set to not resumable, inside the
   * transaction, so if the statement commits the handler's writes, no retry can repeat them. A savepoint that is gone
   * afterwards shows that the transaction has ended.
   */
  private async sendAndCheck(connection: Connection, query: Query): Promise<Answer> {
    if (!this.pool)
      throw this.refuse(
        'it sent a statement that may commit, such as a CALL, and a shared write may be called again',
        'Send single SELECT, INSERT, UPDATE and DELETE statements, or use onCommit without an item',
      );
    let answer: Promise<Answer>;
    try {
      await this.closeKey(connection);
      await connection.write(sql`SAVEPOINT onceover_check`);
      this.assertAlive();
      this.mayHaveCommitted = this.holdsLocks = true;
      answer = sendOn(connection.raw, query);
      await answer.catch((error: Error) => this.isFatal(error) && Promise.reject(error));
    } catch (error) {
      throw this.fail(error as Error);
    }
    await connection.write(sql`RELEASE SAVEPOINT onceover_check`).catch(async (error: Error) => {
      if (classify(error) === 'connection') throw this.fail(error);
      await atMost(DEADLINE_MS, this.keepKeyClosed(connection)).catch(() => undefined);
      throw this.refuse(
        'a statement or a procedure ended its transaction, and may have committed. Its key will not run again by itself',
        'Leave COMMIT, ROLLBACK, START TRANSACTION and DDL out of it',
      );
    });
    this.mayHaveCommitted = false;
    return answer;
  }

  /** Stops retries from taking the key over. The transaction's last writes allow that again. */
  private async closeKey(connection: Connection): Promise<void> {
    if (!this.hasClosedKey) this.lastWrites.push(async (session) => this.owner.setResumable?.(session, true));
    this.hasClosedKey = true;
    await this.owner.setResumable?.(connection, false);
  }

  /** A procedure may have rolled our write to the key back, and then committed writes of its own. */
  private async keepKeyClosed(connection: Connection): Promise<void> {
    await connection.write(sql`ROLLBACK`);
    await this.closeKey(connection);
    await connection.write(sql`COMMIT`);
  }

  /** Whether the transaction cannot go on after this error, even if the app catches it. */
  private isFatal(error: unknown): boolean {
    const kind = classify(error);
    // A shared write waits only a second for a lock, and its batch is then retried. So it fails even if the app catches
    // that timeout.
    if (!this.pool) return kind !== 'rejected';
    // After a timeout in the driver, MySQL is still running the statement.
    return (
      !isServerError(error) || kind === 'connection' || (kind === 'contention' && !isLockWaitTimeout(error))
    );
  }

  private async isOpenInMysql(): Promise<boolean> {
    const answer = await this.control(sql`DO 0`).catch(() => undefined);
    return ((answer?.serverStatus ?? 0) & IN_TRANSACTION) !== 0;
  }

  /** Refuses a transaction whose parts may be waiting for each other, and pings an idle connection so that MySQL does not close it. */
  private tick(): void {
    if (this.underWay) return;
    // Counted in ticks, so that a blocked event loop adds little.
    this.stalledMs = this.isOpen && this.isWaiting ? this.stalledMs + TICK_MS : 0;
    if (this.stalledMs >= STALL_MS) {
      this.refuse(
        `its work or its commit waited ${STALL_MS} ms for a save, a transaction or a response that made no progress`,
        'End each transaction before the next begins, and before the handler returns',
      );
      void this.rollBack();
    } else if (this.pool && this.connection && performance.now() - this.usedAt >= this.pool.heartbeatMs) {
      this.usedAt = performance.now();
      this.wasLastOurs = true;
      this.connection.write(sql`DO 0`).catch((error: Error) => this.fail(error));
    }
  }
}
