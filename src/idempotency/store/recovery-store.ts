import type { Database } from '../../shared/mysql/database.js';
import { TryAgain } from '../../shared/mysql/errors.js';
import { caseOf, fromNow, NOW, sql, type Sql, type SqlValue } from '../../shared/mysql/sql.js';
import { RECOVERY_DELAY_MS } from '../durations.js';
import { sameKey, type KeyStates } from './key-states.js';
import { matching } from './key-table.js';
import type { RecordKey } from './records.js';

/** Version 0.2 deletes a row that has no key once its `due_at` has passed, so a deferred call uses `run_at`. */
const NEVER = sql`'9999-01-01'`;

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
  state: 'pending' | 'done' | 'given_up';
  tries: number;
  /** How many tries in a row have begun and never ended, as when their process died. */
  cutOffs: number;
  /** These come from the key of a recoverable call. `settled` is 1 if that key is completed or gone. */
  settled?: unknown;
  fingerprint?: Buffer;
  handler?: Buffer | null;
  retentionMs?: unknown;
}

export type Change = Partial<Pick<DueCall, 'state' | 'tries' | 'cutOffs'>> & { dueInMs: number };

type Update = [call: DueCall, change: Change];

export const isDeferred = ({ scope }: RecordKey) => scope.length === 0;

const ID = sql`CONCAT(execution_id,name)`;
const idOf = ({ executionId, name }: SavedCall) => Buffer.concat([executionId, name]);

/** The key and the name find each row by its primary key. The id leaves out a later execution under the same key. */
const rowsOf = (calls: SavedCall[]) =>
  sql`${matching(calls)} AND name IN (${calls.map(({ name }) => name)}) AND ${ID} IN (${calls.map(idOf)})`;

/**
 * The recoverable and deferred calls. A later poll deletes the row of a recoverable call, so that completing its key
 * needs no extra write.
 */
export class RecoveryStore {
  /** Without the hint, MySQL would scan a small table and wait on the locks of unrelated rows. */
  readonly keyed = sql`${this.states.recoveries} r FORCE INDEX (PRIMARY)`;

  readonly add = this.database.batched({ name: 'recovery' }, async (session, calls: SavedCall[]) => {
    await session.write(sql`
      ${this.insertion(calls, () => RECOVERY_DELAY_MS)}
      ON DUPLICATE KEY UPDATE tries=IF(execution_id=VALUES(execution_id), tries, 0), execution_id=VALUES(execution_id),
        state='pending', cut_offs=0, due_at=VALUES(due_at), link=VALUES(link)`);
  });

  /** Makes the change only if the call is still due, and nobody has tried it since it was read. Gives its `input`. */
  readonly claim = this.database.batched({ name: 'recovery_try' }, (connection, claims: Update[]) =>
    connection.transaction(async () => {
      const calls = claims.map(([call]) => call);
      const tries = caseOf(ID, calls, idOf, (call) => call.tries);
      const isDue = sql`tries=${tries} AND state='pending' AND COALESCE(run_at, due_at)<=${NOW}`;
      const rows = await connection.rows<{ id: Buffer; input: Buffer | null }>(
        sql`SELECT ${ID} id, input FROM ${this.keyed} WHERE ${rowsOf(calls)} AND ${isDue} FOR UPDATE`,
      );
      const found = calls.map((call) => rows.find(({ id }) => id.equals(idOf(call))));
      const won = claims.filter((_, index) => found[index]);
      // The UPDATE's own condition decides. The lock only makes it rare that another instance was quicker.
      if (won.length > 0 && (await connection.write(sql`${this.updating(won)} AND ${isDue}`)) < rows.length)
        throw new TryAgain();
      return found;
    }),
  );

  /** Does nothing if the call's state is no longer as it was read. Of two updates of one row, the later counts. */
  readonly update = this.database.batched({ name: 'recovery_update' }, async (session, updates: Update[]) => {
    await session.write(this.updating(updates.toReversed()));
  });

  readonly remove = this.database.batched({ name: 'recovery_end' }, async (session, calls: SavedCall[]) => {
    await session.write(sql`DELETE r FROM ${this.keyed} WHERE ${rowsOf(calls)}`);
  });

  constructor(
    private readonly database: Database,
    private readonly states: KeyStates,
  ) {}

  insertion<Call extends SavedCall>(calls: Call[], dueInMs: (call: Call) => number): Sql {
    const rows = calls.map((call) => {
      const { scope, key, name, executionId, input = null, link = null } = call;
      const due = fromNow(dueInMs(call));
      return sql`(${scope},${key},${name},${executionId},'pending',0,${isDeferred(call) ? [NEVER, due] : [due, null]},${input},${link})`;
    });
    return sql`
      INSERT INTO ${this.states.recoveries}
        (scope, idempotency_key, name, execution_id, state, tries, due_at, run_at, input, link) VALUES ${rows}`;
  }

  /** Up to `limit` due recoverable calls to run, delete or postpone, and up to `limit` due deferred calls to run. */
  due(recoverable: string[], deferred: string[], limit: number): Promise<DueCall[]> {
    const { recoveries, keys } = this.states;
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
  async overdueNames(ms: number, except: string[], limit: number): Promise<string[]> {
    const { recoveries, keys } = this.states;
    const isOther = sql`name NOT IN (${['', ...except]})`;
    const rows = await this.database.rows<{ name: Buffer }>(sql`
      (SELECT name FROM ${recoveries} r FORCE INDEX (by_due) STRAIGHT_JOIN ${keys} t
        ON ${sameKey(sql`r`)} AND t.execution_id=r.execution_id
      WHERE due_at<=${fromNow(-ms)} AND r.state='pending' AND ${isOther}
        AND t.state<>'completed' AND t.lease_until<=${fromNow(-ms)} LIMIT ${limit})
      UNION (SELECT name FROM ${recoveries} FORCE INDEX (by_run) WHERE run_at<=${fromNow(-ms)} AND ${isOther} LIMIT ${limit})`);
    return rows.map(({ name }) => name.toString());
  }

  private updating(updates: Update[]): Sql {
    const changed = updates.map(([call, change]) => ({ ...call, ...change, stateRead: call.state }));
    const each = (value: (call: (typeof changed)[number]) => SqlValue) => caseOf(ID, changed, idOf, value);
    return sql`
      UPDATE ${this.keyed} SET state=${each((call) => call.state)}, tries=${each((call) => call.tries)},
        cut_offs=${each((call) => call.cutOffs)},
        due_at=${each((call) => (isDeferred(call) ? sql`due_at` : fromNow(call.dueInMs)))},
        run_at=${each((call) => (isDeferred(call) && call.state === 'pending' ? fromNow(call.dueInMs) : null))}
      WHERE ${rowsOf(changed)} AND state=${each((call) => call.stateRead)}`;
  }
}
