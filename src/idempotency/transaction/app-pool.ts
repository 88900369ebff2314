import type { PoolConnection, PoolOptions } from 'mysql2';
import type { DataSource } from 'typeorm';
import { Connection, SILENCE_LIMIT_S } from '../../shared/mysql/connection.js';
import { DEADLINE_MS, noAnswer } from '../../shared/mysql/database.js';
import { atMost, withDeadline } from '../../shared/mysql/deadline.js';
import { DatabaseUnavailableError, describeError } from '../../shared/mysql/errors.js';
import { Sql, sql } from '../../shared/mysql/sql.js';
import { outsideRequests } from '../../shared/outside-requests.js';

/** From the weakest to the strictest, which is also how MySQL numbers them. */
export const ISOLATIONS = ['READ UNCOMMITTED', 'READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE'];

/** Only a pool whose holders each wait for a second connection stays empty for this long. */
const POOL_WAIT_MS = 30_000;

/** After this many transactions in a row, a connection goes back to the pool, where other work may be waiting. */
const MAX_IN_A_ROW = 32;

/** The longest that a call is kept from its claim because the pool is busy. It may be a retry, which needs no connection. */
const MAX_GATHER_MS = 25;

const DEFAULT_POOL_SIZE = 10;

interface Session {
  /** MariaDB has another name for it. */
  isolationVariable: Sql;
  /** The values that the app had, in the order of `setSession`. */
  original: number[];
  /** The level that we have set, while we have the connection. */
  isolation?: number;
  uses: number;
}

/**
 * Borrows connections from the app's pool, set up for our transactions. MySQL closes one that falls silent,
 * which frees the locks of a frozen process. With autocommit off, a statement that follows a deadlock cannot
 * commit by itself. Under load a connection passes straight to the next transaction, which saves undoing that.
 */
export class AppPool {
  private readonly sessions = new WeakMap<PoolConnection, Session>();
  private readonly waiters: ((raw: PoolConnection) => void)[] = [];
  private gathering?: Promise<void>;
  private endGathering?: () => void;

  constructor(private readonly dataSource: DataSource) {}

  /**
   * While enough transactions are queueing to keep every connection busy, new calls would only join them.
   * They wait here instead, and then claim their keys together, in one commit.
   */
  whenQueueIsShort(): Promise<void> | undefined {
    if (this.gathering || this.isQueueShort) return this.gathering;
    const short = new Promise<void>((resolve) => (this.endGathering = resolve));
    return (this.gathering = atMost(MAX_GATHER_MS, short).then(() => (this.gathering = undefined)));
  }

  private get isQueueShort(): boolean {
    const { poolSize, extra } = this.dataSource.options as { poolSize?: number; extra?: PoolOptions };
    return this.waiters.length <= (extra?.connectionLimit ?? poolSize ?? DEFAULT_POOL_SIZE);
  }

  /** Without `isolation`, the transaction has the level of the app's session. */
  async borrow(isolation: string | undefined): Promise<Connection> {
    let connection: Connection | undefined;
    try {
      connection = new Connection(await this.obtain());
      const session =
        this.sessions.get(connection.raw) ??
        (await withDeadline(this.learn(connection), DEADLINE_MS, noAnswer));
      const level = isolation ? ISOLATIONS.indexOf(isolation.toUpperCase()) : session.original.at(-1)!;
      if (level < 0) throw new Error(`${isolation} is not an isolation level of MySQL`);
      if (session.isolation !== level) {
        const values = [SILENCE_LIMIT_S, SILENCE_LIMIT_S, SILENCE_LIMIT_S, 0, level];
        await withDeadline(connection.write(setSession(session, values)), DEADLINE_MS, noAnswer);
        session.isolation = level;
      }
      return connection;
    } catch (error) {
      connection?.destroy();
      throw new DatabaseUnavailableError(describeError(error));
    }
  }

  /** Takes a connection whose transaction has ended. */
  giveBack(connection: Connection): void {
    const session = this.sessions.get(connection.raw)!;
    const [next] = this.waiters;
    if (this.gathering && this.isQueueShort) this.endGathering!();
    // An app that has the driver reset each connection expects nothing to pass from one use to the next. The
    // next's own request stays in the pool's queue for a while, which a limit on that queue would count.
    const { resetOnRelease, queueLimit } = (this.dataSource.options.extra ?? {}) as PoolOptions;
    if (next && !resetOnRelease && !queueLimit && ++session.uses < MAX_IN_A_ROW) return next(connection.raw);
    session.uses = 0;
    session.isolation = undefined;
    withDeadline(connection.write(setSession(session, session.original)), DEADLINE_MS, noAnswer).then(
      () => connection.release(),
      () => connection.destroy(),
    );
  }

  private obtain(): Promise<PoolConnection> {
    let waiter: ((raw: PoolConnection) => void) | undefined;
    const stopWaiting = () => {
      if (waiter) this.waiters.splice(this.waiters.indexOf(waiter), 1);
      waiter = undefined;
    };
    const obtaining = new Promise<PoolConnection>((resolve, reject) => {
      this.waiters.push((waiter = (raw) => (stopWaiting(), resolve(raw))));
      // A new socket keeps the async context that it was made in, and the driver calls back from there.
      outsideRequests(() => this.dataSource.driver.obtainMasterConnection()).then(
        (raw: PoolConnection) => (waiter ? waiter(raw) : raw.release()),
        (error: Error) => (stopWaiting(), reject(error)),
      );
    });
    return withDeadline(obtaining, POOL_WAIT_MS, () => {
      stopWaiting();
      return new Error('the pool has no free connection');
    });
  }

  private async learn(connection: Connection): Promise<Session> {
    const [isMariadb] = await connection.integers(sql`SELECT @@version LIKE '%MariaDB%'`);
    const isolationVariable = new Sql(isMariadb ? 'tx_isolation' : 'transaction_isolation');
    const original = await connection.integers(sql`
      SELECT @@wait_timeout, @@net_read_timeout, @@net_write_timeout, @@autocommit+0,
        FIELD(@@${isolationVariable}, 'READ-COMMITTED', 'REPEATABLE-READ', 'SERIALIZABLE')`);
    const session = { isolationVariable, original, uses: 0 };
    this.sessions.set(connection.raw, session);
    return session;
  }
}

function setSession({ isolationVariable }: Session, [wait, read, write, autocommit, level]: number[]): Sql {
  return sql`SET SESSION wait_timeout=${wait!}, net_read_timeout=${read!}, net_write_timeout=${write!},
    autocommit=${autocommit!}, ${isolationVariable}=${level!}`;
}
