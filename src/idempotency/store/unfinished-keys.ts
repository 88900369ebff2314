import type { Database } from '../../shared/mysql/database.js';
import { NOW, sql, type Sql } from '../../shared/mysql/sql.js';
import { REPORTED, type KeyStates } from './key-states.js';
import { EXPIRED, LAPSED, matching } from './key-table.js';
import type { Owned } from './records.js';
import { NO_SCOPE } from './recovery-store.js';

const MAX_COUNTED = 100_000;

const UNFINISHED = sql`t.state IN ('running','suspended')`;

export interface UnreportedKey extends Owned {
  state: 'unknown' | 'abandoned' | 'recovered';
  executionId: Buffer;
  attempt: number;
  handler: Buffer | null;
  label: Buffer | null;
}

/** Finds the keys that may need an operator, through the index on their state. */
export class UnfinishedKeys {
  private readonly byState: Sql;

  constructor(
    private readonly database: Database,
    private readonly tables: KeyStates,
  ) {
    this.byState = sql`${tables.keys} t FORCE INDEX (by_state)`;
  }

  /** Leaves out the keys that their owner, a prompt retry or a recovery may still finish. */
  unreported(limit: number): Promise<UnreportedKey[]> {
    const { state } = this.tables;
    return this.database.rows(sql`
      SELECT scope, idempotency_key \`key\`, owner, execution_id executionId, attempt, handler, label, ${state} state
      FROM ${this.byState} WHERE ${UNFINISHED} AND status IS NULL AND expires_at>${NOW}
        AND ${state} IN ('unknown','abandoned','recovered') LIMIT ${limit}`);
  }

  /** Resolves to the number of keys that this call changed, so of several instances only one reports a key. */
  setReported(keys: Owned[]): Promise<number> {
    return this.database.write(sql`
      UPDATE ${this.tables.keys} t FORCE INDEX (PRIMARY) SET status=${REPORTED}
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
      SELECT IF(state='given_up','abandoned','deferred'),
        TIMESTAMP'1970-01-01 00:00:00' + INTERVAL CONV(HEX(LEFT(execution_id,6)),16,10)*1000 MICROSECOND
      FROM ${this.tables.recoveries} FORCE INDEX (PRIMARY) WHERE scope=${NO_SCOPE} LIMIT ${MAX_COUNTED}`;
    return this.database.rows(sql`
      SELECT state, COUNT(*) count, TIMESTAMPDIFF(MICROSECOND, MIN(created_at), ${NOW}) DIV 1000 oldestAgeMs
      FROM ((${select(this.tables.state, UNFINISHED)}) UNION ALL (${select(sql`'failed'`, failed)})
        UNION ALL (${deferred})) found
      GROUP BY state`);
  }
}
