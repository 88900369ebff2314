import { Batcher } from '../../shared/mysql/batcher.js';
import type { Database } from '../../shared/mysql/database.js';
import type { Session } from '../../shared/mysql/session.js';
import { caseOf, fromNow, joined, NOW, sql, type Sql, type SqlValue } from '../../shared/mysql/sql.js';
import { RECOVERY_DELAY_MS } from '../durations.js';
import { sameKey, type KeyStates } from './key-states.js';
import type { RecordKey } from './records.js';

/** A deferred call has this scope, which no key can have, and its own id as both key and execution id. */
export const NO_SCOPE = Buffer.alloc(0);

/** Version 0.2 deletes a row that has no key once its `due_at` has passed, so a deferred call uses `run_at`. */
const NEVER = sql`'9999-01-01'`;

export type CallState = 'pending' | 'done' | 'given_up';

/** One call of a `@Recoverable` or `@Deferred` method. */
export interface SavedCall extends RecordKey {
  name: Buffer;
  executionId: Buffer;
  /** The span in which it was made. */
  link?: Buffer | string | null;
  /** A deferred call's arguments. Those of a recoverable call are among the steps of its key. */
  input?: Buffer | null;
}

export interface DueCall extends SavedCall {
  state: CallState;
  tries: number;
  /** How many tries in a row have begun and never ended, as when their process died. */
  cutOffs: number;
}

/** With the columns of its key. `settled` is 1 if that key is completed or gone. */
export interface DueRecovery extends DueCall {
  settled: unknown;
  fingerprint: Buffer;
  handler: Buffer | null;
  retentionMs: unknown;
}

export type Change = Partial<Pick<DueCall, 'state' | 'tries' | 'cutOffs'>> & { dueInMs: number };

type Update = [call: DueCall, change: Change];

export const isDeferred = ({ scope }: RecordKey) => scope.length === 0;

const ID = sql`CONCAT(execution_id,name)`;
const idOf = ({ executionId, name }: SavedCall) => Buffer.concat([executionId, name]);

const row = ({ scope, key, name, executionId }: SavedCall) =>
  sql`scope=${scope} AND idempotency_key=${key} AND name=${name} AND execution_id=${executionId}`;

/**
 * The recoverable and deferred calls. A later poll deletes the row of a recoverable call, so that completing its key
 * needs no extra write.
 */
export class RecoveryStore {
  private readonly additions = new Batcher({
    name: 'recovery',
    run: (calls: SavedCall[]) =>
      this.database.run(async (session) => {
        await session.write(sql`
          ${this.insertion(calls, () => RECOVERY_DELAY_MS)}
          ON DUPLICATE KEY UPDATE tries=IF(execution_id=VALUES(execution_id), tries, 0), execution_id=VALUES(execution_id),
            state='pending', cut_offs=0, due_at=VALUES(due_at), link=VALUES(link)`);
        return [];
      }),
  });

  private readonly claims = new Batcher({
    name: 'recovery_try',
    run: (claims: Update[]) => this.database.transaction((session) => this.claimIn(session, claims)),
  });

  private readonly updates = new Batcher({
    name: 'recovery_update',
    // Of two updates of one row, the later counts.
    run: (updates: Update[]) => this.database.write(this.updating(updates.toReversed())).then(() => []),
  });

  private readonly removals = new Batcher({
    name: 'recovery_end',
    run: (calls: SavedCall[]) =>
      this.database
        .write(sql`DELETE r FROM ${this.keyed} WHERE ${joined(calls.map(row), ' OR ')}`)
        .then(() => []),
  });

  constructor(
    private readonly database: Database,
    private readonly tables: KeyStates,
  ) {}

  async add(call: SavedCall): Promise<void> {
    await this.additions.submit(call);
  }

  insertion(calls: SavedCall[], dueInMs: (index: number) => number): Sql {
    const rows = calls.map((call, index) => {
      const { scope, key, name, executionId, input = null, link = null } = call;
      const due = fromNow(dueInMs(index));
      return sql`(${scope},${key},${name},${executionId},'pending',0,${isDeferred(call) ? [NEVER, due] : [due, null]},${input},${link})`;
    });
    return sql`
      INSERT INTO ${this.tables.recoveries}
        (scope, idempotency_key, name, execution_id, state, tries, due_at, run_at, input, link) VALUES ${rows}`;
  }

  /** Up to `limit` rows of each kind: those to delete or postpone, and the calls of these names that nobody is running. */
  due(recoverable: string[], deferred: string[], limit: number): Promise<DueRecovery[]> {
    const { recoveries, keys } = this.tables;
    const settled = sql`(t.owner IS NULL OR t.state='completed' OR t.expires_at<=${NOW})`;
    const columns = sql`r.scope, r.idempotency_key \`key\`, r.name, r.execution_id executionId, r.state, tries, cut_offs cutOffs, link`;
    return this.database.rows(sql`
      (SELECT ${columns}, ${settled} settled, t.fingerprint, t.handler,
        TIMESTAMPDIFF(MICROSECOND, ${NOW}, t.expires_at) DIV 1000 retentionMs
      FROM ${recoveries} r FORCE INDEX (by_due) LEFT JOIN ${keys} t ON ${sameKey(sql`r`)} AND t.execution_id=r.execution_id
      WHERE r.due_at<=${NOW} AND (${settled} OR r.state<>'pending'
        OR r.name IN (${['', ...recoverable]}) AND t.lease_until<=${fromNow(-RECOVERY_DELAY_MS)}) LIMIT ${limit})
      UNION ALL
      (SELECT ${columns}, 0, NULL, NULL, NULL FROM ${recoveries} r FORCE INDEX (by_run)
      WHERE run_at<=${NOW} AND name IN (${['', ...deferred]}) LIMIT ${limit})`);
  }

  /** The names of the oldest calls that have been due for `ms`, and that nobody has started. */
  async overdueNames(ms: number, limit: number): Promise<string[]> {
    const { recoveries, keys } = this.tables;
    const rows = await this.database.rows<{ name: Buffer }>(sql`
      (SELECT name FROM ${recoveries} r FORCE INDEX (by_due) STRAIGHT_JOIN ${keys} t
        ON ${sameKey(sql`r`)} AND t.execution_id=r.execution_id
      WHERE due_at<=${fromNow(-ms)} AND r.state='pending' AND t.state<>'completed' AND t.lease_until<=${fromNow(-ms)} LIMIT ${limit})
      UNION (SELECT name FROM ${recoveries} FORCE INDEX (by_run) WHERE run_at<=${fromNow(-ms)} LIMIT ${limit})`);
    return rows.map(({ name }) => name.toString());
  }

  /** Makes the change only if the call is still due, and nobody has tried it since it was read. Gives its `input`. */
  claim(call: DueCall, change: Change): Promise<Pick<SavedCall, 'input'> | undefined> {
    return this.claims.submit([call, change]);
  }

  /** Does nothing if the call's state is no longer as it was read. */
  async update(call: DueCall, change: Change): Promise<void> {
    await this.updates.submit([call, change]);
  }

  async remove(call: SavedCall): Promise<void> {
    await this.removals.submit(call);
  }

  /** Without the hint, MySQL would scan a small table and wait on the locks of unrelated rows. */
  private get keyed(): Sql {
    return sql`${this.tables.recoveries} r FORCE INDEX (PRIMARY)`;
  }

  private updating(updates: Update[]): Sql {
    const changed = updates.map(([call, change]) => ({ ...call, ...change }));
    const each = (value: (call: (typeof changed)[number]) => SqlValue) => caseOf(ID, changed, idOf, value);
    const rows = updates.map(([call]) => sql`${row(call)} AND state=${call.state}`);
    return sql`
      UPDATE ${this.keyed} SET state=${each((call) => call.state)}, tries=${each((call) => call.tries)},
        cut_offs=${each((call) => call.cutOffs)},
        due_at=${each((call) => (isDeferred(call) ? sql`due_at` : fromNow(call.dueInMs)))},
        run_at=${each((call) => (isDeferred(call) && call.state === 'pending' ? fromNow(call.dueInMs) : null))}
      WHERE ${joined(rows, ' OR ')}`;
  }

  private async claimIn(session: Session, claims: Update[]) {
    const untried = claims.map(([call]) => sql`${row(call)} AND tries=${call.tries}`);
    const rows = await session.rows<{ id: Buffer; input: Buffer | null }>(sql`
      SELECT ${ID} id, input FROM ${this.keyed}
      WHERE (${joined(untried, ' OR ')}) AND state='pending' AND COALESCE(run_at, due_at)<=${NOW} FOR UPDATE`);
    const found = claims.map(([call]) => rows.find(({ id }) => id.equals(idOf(call))));
    if (rows.length > 0) await session.write(this.updating(claims.filter((_, index) => found[index])));
    return found;
  }
}
