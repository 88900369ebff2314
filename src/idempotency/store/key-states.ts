import { fromNow, identifier, sql, type Sql } from '../../shared/mysql/sql.js';
import { UNCLAIMED_MS } from '../durations.js';
import { LAPSED } from './key-table.js';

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

/** The names of the library's tables, and the SQL expression for the state of the key whose alias is `t`. */
export class KeyStates {
  readonly keys: Sql;
  readonly recoveries: Sql;
  /** The `@Recoverable` methods of this instance. Their calls may be overdue in a backlog, but are not abandoned. */
  knownNames: string[] = [];

  /** A resumable key is abandoned when nobody has come back for it in `leaseMs`. */
  constructor(
    tablePrefix: string,
    private readonly leaseMs: number,
  ) {
    this.keys = identifier(`${tablePrefix}keys`);
    this.recoveries = identifier(`${tablePrefix}recoveries`);
  }

  /** A `KeyState`. */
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
      ELSE ELT(COALESCE((${byRecovery}), IF(t.lease_until<=${fromNow(-this.leaseMs)} OR t.status=${REPORTED}, 3, 2)),
        'recovered', 'resumable', 'abandoned') END`;
  }
}
