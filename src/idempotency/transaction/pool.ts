import type { Pool, PoolConnection, PoolOptions } from 'mysql2';
import { Connection, SILENCE_LIMIT_S } from '../../shared/mysql/connection.js';
import { DEADLINE_MS, noAnswer, type Database } from '../../shared/mysql/database.js';
import { atMost, withDeadline } from '../../shared/mysql/deadline.js';
import { DatabaseUnavailableError, describeError } from '../../shared/mysql/errors.js';
import { Periodic } from '../../shared/mysql/periodic.js';
import { overridesFor } from '../../shared/mysql/server-settings.js';
import type { MysqlOptions } from '../../shared/mysql/sibling.js';
import { Sql, sql } from '../../shared/mysql/sql.js';
import { outsideRequests, untraced } from '../../shared/outside-requests.js';
import type { Isolation } from '../options.js';

/** The longest wait for a connection. The pool stays empty that long only if every holder wants a second one. */
const POOL_WAIT_MS = 30_000;
const DRIVER_POOL_SIZE = 10;
const UNLIMITED_POOL_SIZE = 100_000;
/** A connection that was used within this time is taken to be alive, and needs no check. */
const IDLE_MS = 1000;
/** The longest that a busy pool delays a call's claim. The call may be a retry, which needs no connection. */
const MAX_GATHER_MS = 25;

/** What we use of TypeORM's driver for MySQL. It has no `pool` if it has replicas. */
interface Driver {
  options: MysqlOptions;
  pool?: Pool;
  mysql: { createPool(options: PoolOptions): Pool };
  createConnectionOptions(options: MysqlOptions, credentials: object): PoolOptions;
}

export const answered = <T>(statement: Promise<T>) => withDeadline(statement, DEADLINE_MS, noAnswer);

/**
 * The connections of our transactions. They are made and set up as the app's are, but kept apart, so that
 * waiting handlers cannot starve its other routes, nor work that runs outside their own transaction.
 */
export class TransactionPool {
  /** The isolation level that the app's own transactions get when they name none. */
  defaultIsolation?: Isolation;
  /** A live process must use a connection this often. MySQL closes that of a frozen one, which frees its locks. */
  readonly heartbeatMs: number;
  /** The size of the app's pool, and so of this one. */
  readonly size: number;
  /** The connections that we have seen. `isolation` is unset while a connection still needs our session settings. */
  private readonly sessions = new WeakMap<PoolConnection, { isolation?: Isolation; givenBackAt?: number }>();
  private readonly driver: Driver;
  private pool?: Pool;
  private keepAlive?: Periodic;
  private waiting = 0;
  private gathering?: Promise<unknown>;
  private endGathering?: () => void;

  constructor(
    private readonly database: Database,
    private readonly leaseMs: number,
  ) {
    this.driver = database.appDataSource.driver as unknown as Driver;
    this.heartbeatMs = Math.max(IDLE_MS, leaseMs / 4);
    this.size = Number(this.appsOptions().connectionLimit ?? DRIVER_POOL_SIZE) || UNLIMITED_POOL_SIZE;
  }

  /**
   * While enough transactions are waiting to keep every connection busy, new calls would only join them. They wait
   * here instead, and then claim their keys together, in one commit.
   */
  whenQueueIsShort(): Promise<unknown> | undefined {
    if (this.gathering || this.waiting <= this.size) return this.gathering;
    const isShort = new Promise<void>((resolve) => (this.endGathering = resolve));
    return (this.gathering = atMost(MAX_GATHER_MS, isShort).then(() => (this.gathering = undefined)));
  }

  async borrow(): Promise<Connection> {
    const obtaining = outsideRequests(() => this.obtain());
    const connection = await withDeadline(obtaining, POOL_WAIT_MS, () => {
      obtaining.then((late) => late.release()).catch(() => undefined);
      return new Error('no connection is free');
    }).catch((error: unknown) => Promise.reject(new DatabaseUnavailableError(describeError(error))));
    const { pool, options } = this.driver;
    const session = this.sessions.get(connection.raw);
    // Apps set their sessions up in these events, with a time zone for example.
    if (!session) pool?.emit('connection', connection.raw);
    const mayHaveChanged = pool?.emit('acquire', connection.raw) || options.extra?.resetOnRelease;
    if (session && mayHaveChanged) session.isolation = undefined;
    return connection;
  }

  /**
   * Makes the connection's next statement begin a transaction with this isolation, or else the app's default.
   * Autocommit is turned off, so that a statement which follows a deadlock cannot commit by itself.
   */
  async prepare(connection: Connection, wanted: Isolation | undefined): Promise<void> {
    if (!this.sessions.has(connection.raw)) await answered(this.learn(connection));
    const session = this.sessions.get(connection.raw)!;
    const isolation = wanted ?? this.defaultIsolation!;
    if (!session.isolation) {
      const limit = Math.max(SILENCE_LIMIT_S, Math.ceil((this.leaseMs + this.heartbeatMs) / 1000));
      const overrides = new Sql(overridesFor(this.database.appDataSource));
      const settings = sql`SET SESSION autocommit=0, completion_type=0,
        wait_timeout=${limit}, net_read_timeout=${limit}, net_write_timeout=${limit}${overrides}`;
      await answered(connection.write(settings));
    }
    // The app's statements have no deadline, so after an idle time this statement checks that the connection still
    // answers.
    const wasIdle = performance.now() - (session.givenBackAt ?? 0) > IDLE_MS;
    if (session.isolation !== isolation || wasIdle)
      await answered(connection.write(sql`SET SESSION TRANSACTION ISOLATION LEVEL ${new Sql(isolation)}`));
    session.isolation = isolation;
  }

  /** Takes a connection whose transaction has ended. `isDirty` says that it may have named locks or other settings. */
  async giveBack(connection: Connection, isDirty: boolean): Promise<void> {
    const session = this.sessions.get(connection.raw)!;
    session.givenBackAt = performance.now();
    if (!isDirty) return connection.release();
    session.isolation = undefined;
    await releaseAfter(connection, sql`DO RELEASE_ALL_LOCKS()`);
  }

  async close(): Promise<void> {
    await this.keepAlive?.stop();
    // Closing waits for MySQL to say goodbye, which a stalled connection never does.
    if (this.pool) await atMost(DEADLINE_MS, this.pool.promise().end()).catch(() => undefined);
  }

  private async obtain(): Promise<Connection> {
    const pool = (this.pool ??= this.open());
    this.waiting++;
    try {
      return await new Promise<Connection>((resolve, reject) =>
        untraced(() =>
          pool.getConnection((error, raw) => (error ? reject(error) : resolve(new Connection(raw)))),
        ),
      );
    } finally {
      if (--this.waiting <= this.size) this.endGathering?.();
    }
  }

  private appsOptions(): PoolOptions {
    const { options } = this.driver;
    return this.driver.createConnectionOptions(options, options.replication?.master ?? options);
  }

  private open(): Pool {
    const { driver, heartbeatMs } = this;
    // The driver lends its most recent connection first, so this keeps one open and lets the rest close.
    const ping = async () => releaseAfter(await this.obtain(), sql`DO 0`);
    this.keepAlive = new Periodic(heartbeatMs, () => answered(ping()).catch(() => {}), this.database.log);
    return driver.mysql.createPool({
      ...this.appsOptions(),
      connectionLimit: this.size,
      // mysql2 closes idle connections only if `maxIdle` is below the limit. Half a connection less still lets all be
      // idle.
      maxIdle: this.size - 0.5,
      idleTimeout: 2 * heartbeatMs,
      gracefulEnd: true,
      waitForConnections: true,
      queueLimit: 0,
    });
  }

  private async learn(connection: Connection): Promise<void> {
    // MariaDB 10 has only the second name.
    const [, level] = await connection.firstRow(
      sql`SHOW SESSION VARIABLES WHERE Variable_name IN ('transaction_isolation', 'tx_isolation')`,
    );
    this.defaultIsolation = level!.replace('-', ' ') as Isolation;
    this.sessions.set(connection.raw, {});
  }
}

async function releaseAfter(connection: Connection, statement: Sql): Promise<void> {
  await answered(connection.write(statement)).catch(() => connection.destroy());
  connection.release();
}
