import { setTimeout as sleep } from 'node:timers/promises';
import type { PoolConnection } from 'mysql2';
import type { DataSource } from 'typeorm';
import { outsideRequests } from '../outside-requests.js';
import { Connection, SILENCE_LIMIT_S } from './connection.js';
import { withDeadline } from './deadline.js';
import { classify, DatabaseUnavailableError, describeError } from './errors.js';
import { Periodic } from './periodic.js';
import { siblingOf } from './sibling.js';
import { sql, type Sql } from './sql.js';

export interface Log {
  log(message: string): void;
  warn(message: string): void;
  error(message: string): void;
}

/** `tries` counts the earlier tries, any of which may have been committed. */
export type Work<T> = (connection: Connection, tries: number) => Promise<T>;

export const DEADLINE_MS = 3000;

const KEEP_ALIVE_MS = (SILENCE_LIMIT_S * 1000) / 4;

/**
 * A small pool beside the app's own, so that busy handlers cannot starve it. All work has a deadline,
 * and is repeated whole after a deadlock or a broken connection: it must be safe to repeat.
 */
export class Database {
  private available = true;
  private recoveredAt = -Infinity;
  private readonly keepAlive: Periodic;

  private constructor(
    private readonly pool: DataSource,
    readonly appDataSource: DataSource,
    private readonly log: Log,
  ) {
    // The pool lends its most recent connection first, so this keeps one warm and lets the rest close.
    this.keepAlive = new Periodic(KEEP_ALIVE_MS, () => this.ping(), log);
  }

  static async open(appDataSource: DataSource, log: Log, maxConnections = 16): Promise<Database> {
    const pool = siblingOf(appDataSource, {
      connectionLimit: maxConnections + 1,
      maxIdle: maxConnections,
      idleTimeout: 2 * KEEP_ALIVE_MS,
      gracefulEnd: true,
      waitForConnections: true,
      queueLimit: 1024,
      connectTimeout: DEADLINE_MS,
      trace: false,
    });
    return new Database(await pool.initialize(), appDataSource, log);
  }

  run<T>(work: Work<T>, deadlineMs = DEADLINE_MS): Promise<T> {
    const loan: Loan = { expired: false };
    return withDeadline(this.repeat(work, loan), deadlineMs, () => {
      loan.expired = true;
      loan.connection?.destroy();
      return this.unavailable(`no answer in ${deadlineMs} ms`);
    });
  }

  transaction<T>(work: Work<T>, deadlineMs?: number): Promise<T> {
    return this.run((connection, tries) => connection.transaction(() => work(connection, tries)), deadlineMs);
  }

  rows<Row>(statement: Sql): Promise<Row[]> {
    return this.run((connection) => connection.rows<Row>(statement));
  }

  write(statement: Sql): Promise<number> {
    return this.run((connection) => connection.write(statement));
  }

  /** Also drops a connection to a demoted primary, which would go on answering reads with old data. */
  ping(): Promise<void> {
    return this.run(async (connection) => {
      const [row] = await connection.rows<{ readOnly: unknown }>(sql`SELECT @@read_only readOnly`);
      if (!/^(0|OFF)$/.test(String(row?.readOnly))) throw this.unavailable('the server is read-only');
    });
  }

  /** Whether MySQL was out of reach at some time in the last `ms`. */
  wasUnavailableWithin(ms: number): boolean {
    return !this.available || performance.now() - this.recoveredAt < ms;
  }

  async close(): Promise<void> {
    await this.keepAlive.stop();
    // Closing waits for MySQL to say goodbye, which a stalled connection never does.
    await Promise.race([
      this.pool.destroy().catch(() => undefined),
      sleep(DEADLINE_MS, null, { ref: false }),
    ]);
  }

  private async repeat<T>(work: Work<T>, loan: Loan): Promise<T> {
    for (let tries = 0; ; tries++) {
      const connection = (loan.connection = await this.borrow());
      if (loan.expired) {
        connection.release();
        throw new DatabaseUnavailableError('deadline passed');
      }
      try {
        await connection.prepare();
        const result = await work(connection, tries);
        if (!this.available) this.recover();
        return result;
      } catch (error) {
        const failure = classify(error);
        if (failure === 'connection') connection.destroy();
        else await connection.rollBack().catch(() => connection.destroy());
        if (failure === 'rejected' || loan.expired) throw error;
      } finally {
        connection.release();
      }
      if (tries > 0) await sleep(Math.random() * Math.min(2 ** tries, 200));
    }
  }

  private async borrow(): Promise<Connection> {
    try {
      const raw = (await outsideRequests(() => this.pool.driver.obtainMasterConnection())) as PoolConnection;
      return new Connection(raw);
    } catch (error) {
      throw this.unavailable(describeError(error));
    }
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

interface Loan {
  expired: boolean;
  connection?: Connection;
}
