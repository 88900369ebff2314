import type { Pool, PoolConnection, PoolOptions } from 'mysql2';
import { DataSource } from 'typeorm';
import { Connection, SILENCE_LIMIT_S } from '../../shared/mysql/connection.js';
import { DEADLINE_MS, noAnswer, type Log } from '../../shared/mysql/database.js';
import { atMost, withDeadline } from '../../shared/mysql/deadline.js';
import { DatabaseUnavailableError, describeError } from '../../shared/mysql/errors.js';
import { Periodic } from '../../shared/mysql/periodic.js';
import type { MysqlOptions } from '../../shared/mysql/sibling.js';
import { Sql, sql } from '../../shared/mysql/sql.js';
import { outsideRequests, untraced } from '../../shared/outside-requests.js';
import type { Isolation } from '../options.js';

/** Only a pool whose holders each wait for a second connection stays empty for this long. */
const POOL_WAIT_MS = 30_000;
const DRIVER_POOL_SIZE = 10;
const IDLE_MS = 1000;

export interface SessionLevels {
  /** The level that the app's own transactions get when they name none. */
  defaultIsolation: Isolation;
  /** The level that we have set. It is unset until our other settings are in force. */
  isolation?: Isolation;
  givenBackAt?: number;
}

/**
 * The connections of our transactions. They are made and set up as the app's are, but kept apart, so that
 * waiting handlers cannot starve its other routes, nor work that runs outside their own transaction.
 */
export class TransactionPool {
  /** A live process must use a connection this often. MySQL closes that of a frozen one, which frees its locks. */
  readonly heartbeatMs: number;
  private readonly silenceLimitS: number;
  private readonly sessions = new WeakMap<PoolConnection, SessionLevels>();
  private opening?: Promise<DataSource>;
  private keepAlive?: Periodic;

  constructor(
    private readonly app: DataSource,
    leaseMs: number,
    private readonly log: Log,
  ) {
    this.heartbeatMs = Math.max(1000, leaseMs / 4);
    this.silenceLimitS = Math.max(SILENCE_LIMIT_S, Math.ceil((leaseMs + this.heartbeatMs) / 1000));
  }

  async borrow(): Promise<Connection> {
    const obtaining = outsideRequests(() => this.obtain());
    const connection = await withDeadline(obtaining, POOL_WAIT_MS, () => {
      obtaining.then((late) => late.release()).catch(() => undefined);
      return new Error('no connection is free');
    }).catch((error: unknown) => Promise.reject(new DatabaseUnavailableError(describeError(error))));
    // Apps set their sessions up in these events, with a time zone for example.
    const { pool } = this.app.driver as { pool?: Pool };
    const session = this.sessions.get(connection.raw);
    if (!session) pool?.emit('connection', connection.raw);
    const mayHaveChanged = pool?.emit('acquire', connection.raw) || this.appOptions.resetOnRelease;
    if (session && mayHaveChanged) session.isolation = undefined;
    return connection;
  }

  /**
   * Makes the next statement begin a transaction of this level, or of the app's default.
   * With autocommit off, a statement that follows a deadlock cannot commit by itself.
   */
  async prepare(connection: Connection, wanted: Isolation | undefined): Promise<SessionLevels> {
    const session = this.sessions.get(connection.raw) ?? (await answered(this.learn(connection)));
    const isolation = wanted ?? session.defaultIsolation;
    if (!session.isolation) {
      const limit = this.silenceLimitS;
      const settings = sql`SET SESSION autocommit=0, completion_type=0,
        wait_timeout=${limit}, net_read_timeout=${limit}, net_write_timeout=${limit}`;
      await answered(connection.write(settings));
    }
    // The app's statements have no deadline, so ours finds out whether an idle connection still answers.
    const wasIdle = performance.now() - (session.givenBackAt ?? 0) > IDLE_MS;
    if (session.isolation !== isolation || wasIdle)
      await answered(connection.write(sql`SET SESSION TRANSACTION ISOLATION LEVEL ${new Sql(isolation)}`));
    session.isolation = isolation;
    return session;
  }

  /** Takes a connection whose transaction has ended. `isDirty` says that it may have named locks or other settings. */
  async giveBack(connection: Connection, isDirty: boolean): Promise<void> {
    const session = this.sessions.get(connection.raw)!;
    session.givenBackAt = performance.now();
    if (isDirty) {
      session.isolation = undefined;
      await answered(connection.write(sql`DO RELEASE_ALL_LOCKS()`)).catch(() => connection.destroy());
    }
    connection.release();
  }

  async close(): Promise<void> {
    await this.keepAlive?.stop();
    const closing = this.opening?.then((dataSource) => dataSource.destroy());
    // Closing waits for MySQL to say goodbye, which a stalled connection never does.
    if (closing) await atMost(DEADLINE_MS, closing).catch(() => undefined);
  }

  private get appOptions(): PoolOptions {
    return (this.app.options.extra ?? {}) as PoolOptions;
  }

  private async obtain(): Promise<Connection> {
    this.opening ??= this.open().catch((error: Error) => {
      this.opening = undefined;
      throw error;
    });
    const { driver } = await this.opening;
    return new Connection((await untraced(() => driver.obtainMasterConnection())) as PoolConnection);
  }

  private async open(): Promise<DataSource> {
    const { replication, poolSize, ...options } = this.app.options as MysqlOptions;
    const size = this.appOptions.connectionLimit ?? poolSize ?? DRIVER_POOL_SIZE;
    const extra: PoolOptions = {
      ...this.appOptions,
      connectionLimit: size,
      // The driver closes idle connections only while this is under the limit.
      maxIdle: size - 0.5,
      idleTimeout: 2 * this.heartbeatMs,
      gracefulEnd: true,
      waitForConnections: true,
      queueLimit: 0,
    };
    const noSchema = { entities: [], subscribers: [], migrations: [], cache: false, logging: false };
    const noChanges = { synchronize: false, dropSchema: false, migrationsRun: false };
    const dataSource = new DataSource({
      ...options,
      ...replication?.master,
      ...noSchema,
      ...noChanges,
      extra,
    });
    await dataSource.initialize();
    this.keepAlive = new Periodic(this.heartbeatMs, () => this.keepOneWarm(), this.log);
    return dataSource;
  }

  /** The driver lends its most recent connection first, so this keeps one open and lets the rest close. */
  private async keepOneWarm(): Promise<void> {
    const ping = async () => {
      const connection = await this.obtain();
      await answered(connection.write(sql`DO 0`)).catch(() => connection.destroy());
      connection.release();
    };
    await atMost(DEADLINE_MS, ping()).catch(() => undefined);
  }

  private async learn(connection: Connection): Promise<SessionLevels> {
    // MariaDB 10 has only the second name.
    const [, level] = await connection.firstRow(
      sql`SHOW SESSION VARIABLES WHERE Variable_name IN ('transaction_isolation', 'tx_isolation')`,
    );
    const session = { defaultIsolation: level!.replace('-', ' ') as Isolation };
    this.sessions.set(connection.raw, session);
    return session;
  }
}

const answered = <T>(statement: Promise<T>) => withDeadline(statement, DEADLINE_MS, noAnswer);
