import { SILENCE_LIMIT_S, type Connection } from '../../shared/mysql/connection.js';
import { sql } from '../../shared/mysql/sql.js';
import type { AppPool } from './app-pool.js';

/** How a transaction gets its connection, and gives it back. */
export interface Link {
  /** The level of a transaction for which the app names none, if that is not the session's. */
  readonly isolation?: string;
  /** Whether a ROLLBACK begins the next transaction, as it does with autocommit off. */
  readonly restarts?: boolean;
  /** Resolves once the transaction has begun. It is called at most once. */
  open(isolation: string | undefined): Promise<Connection>;
  /** The transaction has ended. It is given the connection unless that was destroyed. */
  close?(connection?: Connection): void;
  /** The app's work is over, so the connection is kept for a limited time only. */
  windDown?(): void;
}

const HEARTBEAT_MS = (SILENCE_LIMIT_S * 1000) / 4;

/** From the end of a handler to its response, which the app's interceptors and filters may delay. */
const WIND_DOWN_MS = 10_000;

/** A connection of the app's own pool, which a live process keeps from falling silent. */
export class PoolLink implements Link {
  readonly restarts = true;
  private heartbeat?: NodeJS.Timeout;
  private until = Infinity;

  constructor(
    private readonly pool: AppPool,
    readonly isolation?: string,
  ) {}

  async open(isolation = this.isolation): Promise<Connection> {
    const connection = await this.pool.borrow(isolation);
    let waiting = false;
    this.heartbeat = setInterval(() => {
      if (waiting || performance.now() > this.until) return;
      waiting = true;
      connection.write(sql`DO 0`).then(
        () => (waiting = false),
        () => clearInterval(this.heartbeat),
      );
    }, HEARTBEAT_MS).unref();
    return connection;
  }

  windDown(): void {
    this.until = performance.now() + WIND_DOWN_MS;
  }

  close(connection?: Connection): void {
    clearInterval(this.heartbeat);
    if (connection) this.pool.giveBack(connection);
  }
}
