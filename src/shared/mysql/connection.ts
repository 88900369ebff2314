import type { PoolConnection, QueryOptions } from 'mysql2';
import { outsideRequests, untraced } from '../outside-requests.js';
import { DatabaseUnavailableError } from './errors.js';
import { Session } from './session.js';
import { sql, type Sql } from './sql.js';

/**
 * MySQL closes a connection that is silent for this long and rolls its transaction back. That bounds
 * how long a paused or cut-off process can hold locks, and how late a stalled statement can arrive.
 * The connection of a handler's transaction gets a longer limit, which follows the lease.
 */
export const SILENCE_LIMIT_S = 4;

/** No statement that was sent before this long ago can still reach MySQL. */
export const LATE_ARRIVAL_MS = 2 * SILENCE_LIMIT_S * 1000;

/** MySQL itself ends a wait for a row or a table, since a statement that we gave up on would keep its locks. */
export const LOCK_WAIT_S = 1;

// Overrides the server defaults that could turn autocommit off, cut or refuse a query, or chain a COMMIT to a BEGIN.
const SETTINGS = sql`SET SESSION autocommit=1, completion_type=0, sql_safe_updates=0, sql_big_selects=1,
  sql_select_limit=18446744073709551615, group_concat_max_len=1048576,
  innodb_lock_wait_timeout=${LOCK_WAIT_S}, lock_wait_timeout=${LOCK_WAIT_S},
  wait_timeout=${SILENCE_LIMIT_S}, net_read_timeout=${SILENCE_LIMIT_S}, net_write_timeout=${SILENCE_LIMIT_S}`;

/** The overrides that each connection has been set up with. */
const prepared = new WeakMap<PoolConnection, string>();

/** A pooled connection, on loan for one try at a piece of work. */
export class Connection extends Session {
  inTransaction = false;
  /** The transaction's START has yet to be sent, and goes with its first statement. */
  private starting = false;
  private closed = false;
  private readonly lastWrites: Sql[] = [];

  constructor(readonly raw: PoolConnection) {
    super();
  }

  get isOpen(): boolean {
    return !this.closed;
  }

  protected query(text: string): Promise<unknown> {
    if (!this.starting) return this.send(text);
    this.starting = false;
    return (this.send(`START TRANSACTION;${text}`) as Promise<unknown[]>).then((results) =>
      results.length === 2 ? results[1] : results.slice(1),
    );
  }

  async prepare(overrides: string): Promise<void> {
    if (prepared.get(this.raw) === overrides) return;
    // READ COMMITTED takes no gap locks, which batched statements would deadlock on.
    await this.query('SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED');
    await this.query(SETTINGS.text + overrides);
    prepared.set(this.raw, overrides);
  }

  async transaction<T>(work: () => Promise<T>): Promise<T> {
    this.inTransaction = true;
    if (this.joinsStatements) this.starting = true;
    else await this.query('START TRANSACTION');
    const result = await work();
    await this.rowsOfEach([...this.lastWrites.splice(0), sql`COMMIT`]);
    this.inTransaction = false;
    return result;
  }

  /** These writes go with the COMMIT, so locks are held for less time. If one fails, the COMMIT is not reached. */
  writeLast(statements: readonly Sql[]): void {
    this.lastWrites.push(...statements);
  }

  /** The first row of a statement as text, whatever the app has told the driver of rows and types. */
  async firstRow(statement: Sql): Promise<string[]> {
    const typeCast = (field: { string(): string | null }) => field.string();
    const options = { sql: statement.text, rowsAsArray: true, nestTables: false, typeCast };
    return ((await this.send(options)) as string[][])[0]!;
  }

  /** Runs the app's own statements, which expect its ways of writing values and reading rows. */
  async withFormat<T>(format: object | undefined, work: () => Promise<T>): Promise<T> {
    const { raw } = this;
    const ours = raw.config;
    if (format) raw.config = Object.assign(Object.create(ours) as typeof ours, ours, format);
    try {
      return await work();
    } finally {
      raw.config = ours;
    }
  }

  async rollBack(): Promise<void> {
    if (this.inTransaction && !this.starting) await this.query('ROLLBACK');
    this.inTransaction = this.starting = false;
    this.lastWrites.length = 0;
  }

  release(): void {
    if (!this.closed) this.raw.release();
    this.closed = true;
  }

  destroy(): void {
    if (this.closed) return;
    this.closed = true;
    this.raw.destroy();
    // The driver only half-closes its socket, which a stalled peer would keep open for ever.
    (this.raw as PoolConnection & { stream?: { destroy(): void } }).stream?.destroy();
  }

  private send(query: string | QueryOptions): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (this.closed) return reject(new DatabaseUnavailableError('the connection was dropped'));
      const answer = (error: Error | null, result: unknown) => (error ? reject(error) : resolve(result));
      outsideRequests(() => untraced(() => this.raw.query(query as string, answer)));
    });
  }
}
