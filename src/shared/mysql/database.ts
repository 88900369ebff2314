import { setTimeout as sleep } from 'node:timers/promises';
import type { DataSource } from 'typeorm';
import { Batcher, type BatcherOptions } from './batcher.js';
import { LOCK_WAIT_S, SILENCE_LIMIT_S, type Connection } from './connection.js';
import { withDeadline } from './deadline.js';
import {
  classify,
  DatabaseBusyError,
  DatabaseUnavailableError,
  describeError,
  isLockWaitTimeout,
  isTooManyConnections,
  TryAgain,
} from './errors.js';
import { Periodic } from './periodic.js';
import { Pool } from './pool.js';
import { isGalera, overridesFor } from './server-settings.js';
import { sql, type Sql } from './sql.js';

export interface Log {
  log(message: string): void;
  warn(message: string): void;
  error(message: string): void;
}

/** `tries` counts the earlier tries, any of which may have been committed. */
export type Work<T> = (connection: Connection, tries: number) => Promise<T>;

export interface RunOptions {
  deadlineMs?: number;
  /**
   * Gives up after one lock timeout. Set for a batch of several tenants, where the lock may concern only one of
   * them.
   */
  failOnLockTimeout?: boolean;
  /** Gives the error for a missed deadline, if the work knows that the cause is not MySQL. */
  whyLate?: () => Error | undefined;
}

interface Loan extends RunOptions {
  /** One and a half lock timeouts before the deadline. A wait for a lock that began later might not end in time. */
  lastWaitAt: number;
  expired?: boolean;
  connection?: Connection;
  /** Why the last try failed, if MySQL was there but busy. */
  busyWith?: string;
}

export const DEADLINE_MS = 3000;

export const noAnswer = () => new DatabaseUnavailableError(`no answer in ${DEADLINE_MS} ms`);

const KEEP_ALIVE_MS = (SILENCE_LIMIT_S * 1000) / 4;
const MAX_CONNECTIONS = 24;
const MAX_ABANDONED = 1000;
const LOG_INTERVAL_MS = 60_000;
const AGAIN = Symbol('again');

/** The slowest link that is allowed for, 400 kB/s. A value takes twice its size in a statement. */
const BYTES_PER_MS = 200;

/** The deadline for work that sends or reads values of this size in all. */
export function deadlineFor(bytes: number): { deadlineMs: number } {
  return { deadlineMs: DEADLINE_MS + Math.round(bytes / BYTES_PER_MS) };
}

/**
 * A small pool beside the app's own, so that busy handlers cannot starve it. All work has a deadline,
 * and is repeated whole after a deadlock or a broken connection: it must be safe to repeat.
 */
export class Database {
  private available = true;
  private recoveredAt = -Infinity;
  /** The thread ids of connections that we closed in mid-statement. MySQL may still be running those statements. */
  private readonly abandoned = new Set<number>();
  private stuck = 0;
  private readonly recentWarnings = new Set<string>();
  private readonly keepAlive: Periodic;

  private constructor(
    private readonly pool: Pool,
    readonly appDataSource: DataSource,
    readonly log: Log,
  ) {
    // The pool lends its most recent connection first, so this keeps one warm and lets the rest close.
    this.keepAlive = new Periodic(KEEP_ALIVE_MS, () => this.ping().then(() => this.countStuck()), log);
  }

  static async open(appDataSource: DataSource, log: Log, size = MAX_CONNECTIONS): Promise<Database> {
    return new Database(await Pool.open(appDataSource, size, DEADLINE_MS), appDataSource, log);
  }

  run<T>(work: Work<T>, options?: RunOptions): Promise<T> {
    // MySQL never times out a commit that hangs, as on a full disk. Each new try would use up one more of its
    // connections.
    if (this.stuck >= MAX_CONNECTIONS) return Promise.reject(this.busy('earlier statements are stuck'));
    return this.runAnyway(work, options);
  }

  transaction<T>(work: Work<T>, options?: RunOptions): Promise<T> {
    return this.run((connection, tries) => connection.transaction(() => work(connection, tries)), options);
  }

  rows<Row>(statement: Sql): Promise<Row[]> {
    return this.run((connection) => connection.rows<Row>(statement));
  }

  write(statement: Sql): Promise<number> {
    return this.run((connection) => connection.write(statement));
  }

  /** Gives a function whose concurrent calls share one run of `work`, with a deadline that allows for their size. */
  batched<Item, Result = void>(
    options: Omit<BatcherOptions<Item, Result>, 'run'>,
    work: (connection: Connection, items: Item[], tries: number) => Promise<Result[] | void>,
  ): (item: Item) => Promise<Result> {
    const { bytesOf } = options;
    const run = (items: Item[]) =>
      this.run(
        (connection, tries) => work(connection, items, tries),
        bytesOf && deadlineFor(items.reduce((sum, item) => sum + bytesOf(item), 0)),
      );
    return new Batcher({ ...options, run }).submit;
  }

  /**
   * Fails on a read-only server, such as a demoted primary or an Aurora reader, which would go on serving old
   * data.
   */
  ping(): Promise<void> {
    return this.runAnyway(async (connection) => {
      const [row] = await connection.rows<object>(sql`SELECT @@read_only, @@innodb_read_only`);
      if (!Object.values(row!).every((value) => /^(0|OFF)$/.test(String(value))))
        throw this.unavailable('the server is read-only');
    });
  }

  /** Whether MySQL was out of reach at some time in the last `ms`. */
  wasUnavailableWithin(ms: number): boolean {
    return !this.available || performance.now() - this.recoveredAt < ms;
  }

  /** For a condition that every call meets while it lasts. Each message is logged once a minute. */
  warnRarely(message: string): void {
    if (this.recentWarnings.has(message)) return;
    this.recentWarnings.add(message);
    setTimeout(() => this.recentWarnings.delete(message), LOG_INTERVAL_MS).unref();
    this.log.warn(message);
  }

  async close(): Promise<void> {
    await this.keepAlive.stop();
    await this.pool.close(DEADLINE_MS);
  }

  private runAnyway<T>(work: Work<T>, options: RunOptions = {}) {
    const { deadlineMs = DEADLINE_MS, failOnLockTimeout, whyLate } = options;
    const loan: Loan = { failOnLockTimeout, lastWaitAt: performance.now() + deadlineMs - 1500 * LOCK_WAIT_S };
    return withDeadline(this.repeat(work, loan), deadlineMs, () => {
      loan.expired = true;
      if (loan.connection?.isOpen && this.abandoned.size < MAX_ABANDONED)
        this.abandoned.add(loan.connection.raw.threadId);
      loan.connection?.destroy();
      if (loan.busyWith) return this.busy(loan.busyWith);
      return whyLate?.() ?? this.unavailable(`no answer in ${deadlineMs} ms`);
    });
  }

  private async countStuck(): Promise<void> {
    const ids = [...this.abandoned];
    if (ids.length < MAX_CONNECTIONS) return;
    const rows = await this.runAnyway((connection) =>
      connection.rows<{ id: string }>(
        sql`SELECT id FROM information_schema.processlist WHERE id IN (${ids}) AND command='Query'`,
      ),
    );
    for (const id of ids) this.abandoned.delete(id);
    for (const { id } of rows) this.abandoned.add(Number(id));
    this.stuck = rows.length;
  }

  private async repeat<T>(work: Work<T>, loan: Loan): Promise<T> {
    for (let rounds = 0, tries = 0; !loan.expired; rounds++) {
      loan.connection = undefined;
      try {
        const result = await this.pool.lend((connection) => this.tryOn(connection, work, tries++, loan));
        if (result !== AGAIN) return result;
      } catch (error) {
        // With a connection, the error is the work's own. Without, none could be opened.
        if (loan.connection) throw error;
        if (!isTooManyConnections(error)) throw this.unavailable(describeError(error));
        // MySQL has no connection to spare, but one of our own may return to the pool in a moment.
        loan.busyWith = describeError(error);
      }
      if (rounds > 0) await sleep(Math.random() * Math.min(2 ** rounds, 200));
    }
    throw new DatabaseUnavailableError('deadline passed');
  }

  private async tryOn<T>(connection: Connection, work: Work<T>, tries: number, loan: Loan) {
    loan.connection = connection;
    try {
      if (loan.expired) return AGAIN;
      connection.joinsStatements = connection.raw.config.multipleStatements && !isGalera(this.appDataSource);
      await connection.prepare(overridesFor(this.appDataSource));
      const result = await work(connection, tries);
      if (!this.available) this.recover();
      return result;
    } catch (error) {
      const failure = classify(error);
      if (failure === 'connection') connection.destroy();
      else await connection.rollBack().catch(() => connection.destroy());
      if (failure === 'rejected' || loan.expired) throw error;
      loan.busyWith =
        failure === 'connection' || error instanceof TryAgain ? undefined : describeError(error);
      const cannotWait =
        isLockWaitTimeout(error) && (loan.failOnLockTimeout || performance.now() > loan.lastWaitAt);
      if (failure === 'trouble' || cannotWait) throw this.busy(describeError(error));
      return AGAIN;
    } finally {
      connection.release();
    }
  }

  /** Makes the error for work that a lock or a full disk has blocked. */
  private busy(reason: string): DatabaseBusyError {
    const error = new DatabaseBusyError(reason);
    this.warnRarely(error.message);
    return error;
  }

  private recover(): void {
    this.available = true;
    this.recoveredAt = performance.now();
    this.log.log('MySQL is available again');
  }

  /** An outage is logged when it starts and ends, not once for each request. */
  private unavailable(reason: string): DatabaseUnavailableError {
    const error = new DatabaseUnavailableError(reason);
    if (this.available) this.log.error(error.message);
    this.available = false;
    return error;
  }
}
