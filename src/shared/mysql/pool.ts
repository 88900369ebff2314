import type { PoolConnection } from 'mysql2';
import type { DataSource } from 'typeorm';
import { outsideRequests, untraced } from '../outside-requests.js';
import { Connection, SILENCE_LIMIT_S } from './connection.js';
import { atMost } from './deadline.js';
import { siblingOf } from './sibling.js';

/** A pool counts as busy when, in one second, it lends this many connections or callers wait this long in all. */
const BUSY_LOANS = 60;
const BUSY_WAIT_MS = 60;
const BUSY_MS = 3000;
const MAX_QUEUE_WAIT_MS = 30;

/**
 * The library's own connections. All instances share the server's `max_connections`, so while the pool is quiet,
 * callers briefly queue for one connection instead of opening more. Idle connections are closed.
 */
export class Pool {
  private second = { end: 0, loans: 0, waitedMs: 0 };
  private busyUntil = 0;
  private lastLoan: Promise<unknown> = Promise.resolve();

  private constructor(private readonly dataSource: DataSource) {}

  static async open(appDataSource: DataSource, size: number, connectTimeout: number): Promise<Pool> {
    const dataSource = siblingOf(appDataSource, {
      connectionLimit: size + 1,
      maxIdle: size,
      idleTimeout: (SILENCE_LIMIT_S * 1000) / 2,
      gracefulEnd: true,
      waitForConnections: true,
      queueLimit: 1024,
      connectTimeout,
      trace: false,
    });
    return new Pool(await dataSource.initialize());
  }

  /** `work` must release the connection or destroy it. */
  async lend<T>(work: (connection: Connection) => Promise<T>): Promise<T> {
    if (!this.isQuiet()) return work(await this.borrow());
    const start = performance.now();
    const loan = atMost(MAX_QUEUE_WAIT_MS, this.lastLoan).then(async () => {
      this.second.waitedMs += performance.now() - start;
      return work(await this.borrow());
    });
    this.lastLoan = loan.catch(() => undefined);
    return loan;
  }

  /** Waits at most `waitMs`, because a stalled connection never finishes closing. */
  async close(waitMs: number): Promise<void> {
    await atMost(waitMs, this.dataSource.destroy()).catch(() => undefined);
  }

  /** Counts one loan, and says whether the pool is quiet. */
  private isQuiet(): boolean {
    const now = performance.now();
    if (now > this.second.end) this.second = { end: now + 1000, loans: 0, waitedMs: 0 };
    if (++this.second.loans > BUSY_LOANS || this.second.waitedMs > BUSY_WAIT_MS)
      this.busyUntil = now + BUSY_MS;
    return now > this.busyUntil;
  }

  private async borrow(): Promise<Connection> {
    const raw = await outsideRequests(() => untraced(() => this.dataSource.driver.obtainMasterConnection()));
    return new Connection(raw as PoolConnection);
  }
}
