import type { Database } from '../../shared/mysql/database.js';
import { fromEpochMs, fromNow, identifier, NOW, sql, type Sql } from '../../shared/mysql/sql.js';
import { UNCLAIMED_MS } from '../durations.js';
import { EXPIRED, LAPSED, matching } from './key-table.js';
import { NO_SCOPE, type Owned } from './records.js';

const MAX_COUNTED = 100_000;

const UNFINISHED = sql`t.state IN ('running','suspended')`;

/**
 * An unfinished key has no response, so its `status` column is NULL, until it is set to this to say that the key
 * has been reported. A takeover clears it again.
 */
export const REPORTED = 0;

/**
 * Version 0.1 did not fill the status column. The status is then read from the response, unless that is encrypted.
 */
export const STATUS = sql`COALESCE(t.status, IF(ASCII(t.response)=0, CAST(SUBSTRING(t.response,3,3) AS UNSIGNED), NULL))`;

/** A stored 5xx, 408 or 429: the request itself may have been fine, but every retry gets that error. */
export const FAILED = sql`(t.state='completed' AND (${STATUS}>=500 OR ${STATUS} IN (408,429)))`;

export const isFailure = (status: number) => status >= 500 || status === 408 || status === 429;

/** Joins a row of a side table to its key, whose alias is `t`. */
export function sameKey(alias: Sql): Sql {
  return sql`t.scope=${alias}.scope AND t.idempotency_key=${alias}.idempotency_key`;
}

export interface UnreportedKey extends Owned {
  state: 'unknown' | 'abandoned' | 'recovered';
  executionId: Buffer;
  attempt: number;
  handler: Buffer | null;
  label: Buffer | null;
}

/** Works out the state that an operator sees, and finds the keys that may need one through the index on their state. */
export class KeyStates {
  readonly keys = identifier(`${this.settings.tablePrefix}keys`);
  readonly recoveries = identifier(`${this.settings.tablePrefix}recoveries`);
  /** The `@Recoverable` methods of this instance. Their calls may be overdue in a backlog, but are not abandoned. */
  knownNames: string[] = [];
  private readonly byState = sql`${this.keys} t FORCE INDEX (by_state)`;

  /** A resumable key is abandoned when nobody has come back for it in `leaseMs`. */
  constructor(
    private readonly database: Database,
    private readonly settings: { tablePrefix: string; leaseMs: number },
  ) {}

  /** The `KeyState` of the key whose alias is `t`. */
  get state(): Sql {
    // If a key has several recoverable calls, the worst decides: 1 is recovered, 2 is resumable and 3 is
    // abandoned.
    const byRecovery = sql`
      SELECT MAX(CASE WHEN r.state='done' THEN 1
        WHEN r.state='pending' AND (r.name IN (${['', ...this.knownNames]})
          OR GREATEST(r.due_at, t.lease_until)>${fromNow(-UNCLAIMED_MS)}) THEN 2 ELSE 3 END)
      FROM ${this.recoveries} r WHERE ${sameKey(sql`r`)} AND r.execution_id=t.execution_id`;
    return sql`
      CASE WHEN t.state='completed' THEN 'completed' WHEN NOT ${LAPSED} THEN 'running' WHEN NOT t.resumable THEN 'unknown'
      ELSE ELT(COALESCE((${byRecovery}), IF(t.lease_until<=${fromNow(-this.settings.leaseMs)} OR t.status=${REPORTED}, 3, 2)),
        'recovered', 'resumable', 'abandoned') END`;
  }

  /** Leaves out the keys that their owner, a prompt retry or a recovery may still finish. */
  unreported(limit: number): Promise<UnreportedKey[]> {
    const { state } = this;
    return this.database.rows(sql`
      SELECT scope, idempotency_key \`key\`, owner, execution_id executionId, attempt, handler, label, ${state} state
      FROM ${this.byState} WHERE ${UNFINISHED} AND status IS NULL AND expires_at>${NOW}
        AND ${state} IN ('unknown','abandoned','recovered') LIMIT ${limit}`);
  }

  /** Resolves to the number of keys that this call changed, so of several instances only one reports a key. */
  setReported(keys: Owned[]): Promise<number> {
    return this.database.write(sql`
      UPDATE ${this.keys} t FORCE INDEX (PRIMARY) SET status=${REPORTED}
      WHERE ${matching(keys)} AND owner IN (${keys.map(({ owner }) => owner)})
        AND ${UNFINISHED} AND status IS NULL AND ${LAPSED}`);
  }

  /** Counts the unfinished keys by their `KeyState`, the failed ones and the deferred calls. */
  count(): Promise<{ state: string; count: unknown; oldestAgeMs: unknown }[]> {
    const select = (state: Sql, where: Sql) => sql`
      SELECT ${state} state, created_at FROM ${this.byState} WHERE ${where} AND NOT ${EXPIRED} LIMIT ${MAX_COUNTED}`;
    const failed = sql`t.state='completed' AND (status>=500 OR status IN (408,429))`;
    // The id of a deferred call starts with the time of its call, in milliseconds.
    const deferred = sql`
      SELECT IF(state='given_up','abandoned','deferred'), ${fromEpochMs(sql`CONV(HEX(LEFT(execution_id,6)),16,10)`)}
      FROM ${this.recoveries} FORCE INDEX (PRIMARY) WHERE scope=${NO_SCOPE} LIMIT ${MAX_COUNTED}`;
    return this.database.rows(sql`
      SELECT state, COUNT(*) count, TIMESTAMPDIFF(MICROSECOND, MIN(created_at), ${NOW}) DIV 1000 oldestAgeMs
      FROM ((${select(this.state, UNFINISHED)}) UNION ALL (${select(sql`'failed'`, failed)})
        UNION ALL (${deferred})) found
      GROUP BY state`);
  }
}
