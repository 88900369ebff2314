import type { PoolConnection } from 'mysql2';
import type { DataSource } from 'typeorm';
import { Connection, SILENCE_LIMIT_S } from '../../../shared/mysql/connection.js';
import { DEADLINE_MS } from '../../../shared/mysql/database.js';
import { withDeadline } from '../../../shared/mysql/deadline.js';
import { DatabaseUnavailableError, describeError } from '../../../shared/mysql/errors.js';
import { Sql, sql } from '../../../shared/mysql/sql.js';
import { outsideRequests } from '../../../shared/outside-requests.js';

/** How a transaction gets its connection, and gives it back. */
export interface Link {
  /** The level of a transaction for which the app names none, if that is not the session's. */
  readonly isolation?: string;
  /** Resolves once the transaction has begun. It is called at most once. */
  open(isolation: string | undefined): Promise<Connection>;
  /** The transaction has been committed or rolled back, or its connection destroyed. */
  close?(connection: Connection): void;
  /** The app's work is over, so the connection is kept for a limited time only. */
  windDown?(): void;
}

/** From the weakest to the strictest. */
export const ISOLATIONS = ['READ UNCOMMITTED', 'READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE'];
const HEARTBEAT_MS = (SILENCE_LIMIT_S * 1000) / 4;

/** Only a pool whose holders each wait for a second connection stays empty for this long. */
const POOL_WAIT_MS = 30_000;

/** From the end of a handler to its response, which the app's interceptors and filters may delay. */
const WIND_DOWN_MS = 10_000;

/** For each connection, what puts it back as the app had it. */
const sessions = new WeakMap<PoolConnection, { restore: Sql; isMariadb: boolean }>();

export const noAnswer = () => new DatabaseUnavailableError(`no answer in ${DEADLINE_MS} ms`);

/**
 * A connection of the app's own pool. MySQL closes it if it falls silent, which frees the locks of a frozen
 * process; a live one pings. With autocommit off, a statement that follows a deadlock cannot commit by itself.
 */
export class PoolLink implements Link {
  private heartbeat?: NodeJS.Timeout;
  private until = Infinity;

  constructor(
    private readonly dataSource: DataSource,
    readonly isolation?: string,
  ) {}

  async open(isolation = this.isolation) {
    const connection = new Connection(await this.borrow());
    try {
      await withDeadline(begin(connection, isolation), DEADLINE_MS, noAnswer);
    } catch (error) {
      connection.destroy();
      throw new DatabaseUnavailableError(describeError(error));
    }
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

  close(connection: Connection): void {
    clearInterval(this.heartbeat);
    withDeadline(connection.write(sessions.get(connection.raw)!.restore), DEADLINE_MS, noAnswer).then(
      () => connection.release(),
      () => connection.destroy(),
    );
  }

  private async borrow(): Promise<PoolConnection> {
    // A new socket keeps the async context that it was made in, and the driver calls back from there.
    const borrowing = outsideRequests(
      () => this.dataSource.driver.obtainMasterConnection() as Promise<PoolConnection>,
    );
    try {
      return await withDeadline(borrowing, POOL_WAIT_MS, () => new Error('the pool has no free connection'));
    } catch (error) {
      borrowing.then(
        (late) => late.release(),
        () => undefined,
      );
      throw new DatabaseUnavailableError(describeError(error));
    }
  }
}

function setSession([wait, read, write, autocommit]: number[]): Sql {
  return sql`SET SESSION wait_timeout=${wait!}, net_read_timeout=${read!}, net_write_timeout=${write!}, autocommit=${autocommit!}`;
}

const SET_UP = setSession([SILENCE_LIMIT_S, SILENCE_LIMIT_S, SILENCE_LIMIT_S, 0]);

async function begin(connection: Connection, isolation: string | undefined): Promise<void> {
  let session = sessions.get(connection.raw);
  if (!session) {
    const values = await connection.integers(sql`
      SELECT @@wait_timeout, @@net_read_timeout, @@net_write_timeout, @@autocommit+0, @@version LIKE '%MariaDB%'`);
    sessions.set(connection.raw, (session = { restore: setSession(values), isMariadb: values[4] === 1 }));
  }
  if (!isolation || !ISOLATIONS.includes(isolation)) {
    await connection.write(SET_UP);
  } else if (session.isMariadb) {
    await connection.write(SET_UP);
    await connection.write(sql`SET TRANSACTION ISOLATION LEVEL ${new Sql(isolation)}`);
  } else {
    // Without the word SESSION, the level holds for the next transaction only.
    await connection.write(sql`${SET_UP}, @@transaction_isolation=${ISOLATIONS.indexOf(isolation)}`);
  }
}
