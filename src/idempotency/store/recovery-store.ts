import { Batcher } from '../../shared/mysql/batcher.js';
import type { Database } from '../../shared/mysql/database.js';
import { fromNow, joined, NOW, sql, type Sql } from '../../shared/mysql/sql.js';
import { RECHECK_MS, sameKey, type KeyStates } from './key-states.js';
import type { RecordKey } from './records.js';

/** How long a caller has to come back before its work is done without it. */
const GRACE_MS = 2000;

/** One call of a `@Recoverable` method. Its input is among the steps of its key. */
export interface Recovery extends RecordKey {
  name: Buffer;
  executionId: Buffer;
}

export interface DueRecovery extends Recovery {
  /** `settled` stands for a key that is completed or gone. */
  state: 'pending' | 'done' | 'given_up' | 'settled';
  tries: number;
  fingerprint: Buffer;
  handler: Buffer | null;
  retentionMs: unknown;
}

function matchingCalls(recoveries: readonly Recovery[]): Sql {
  const each = recoveries.map(
    ({ scope, key, name, executionId }) =>
      sql`scope=${scope} AND idempotency_key=${key} AND name=${name} AND execution_id=${executionId}`,
  );
  return sql`(${joined(each, ' OR ')})`;
}

/** The recoverable calls that have begun. A row outlives its key's end by a moment, so that ending costs nothing. */
export class RecoveryStore {
  private readonly additions = new Batcher({
    name: 'recovery',
    admitted: true,
    run: async (recoveries: Recovery[]) => {
      const rows = recoveries.map(
        ({ scope, key, name, executionId }) =>
          sql`(${scope},${key},${name},${executionId},'pending',0,${fromNow(GRACE_MS)})`,
      );
      await this.database.write(sql`
        INSERT INTO ${this.tables.recoveries} (scope, idempotency_key, name, execution_id, state, tries, due_at) VALUES ${rows}
        ON DUPLICATE KEY UPDATE tries=IF(execution_id=VALUES(execution_id), tries, 0), execution_id=VALUES(execution_id),
          state='pending', due_at=VALUES(due_at)`);
      return [];
    },
  });

  constructor(
    private readonly database: Database,
    private readonly tables: KeyStates,
  ) {}

  async add(recovery: Recovery): Promise<void> {
    await this.additions.submit(recovery);
  }

  /** The rows to drop or to postpone, and the calls under `names` that nobody is running. */
  due(names: string[], limit: number): Promise<DueRecovery[]> {
    const { recoveries, keys } = this.tables;
    const settled = sql`(t.owner IS NULL OR t.state='completed' OR t.expires_at<=${NOW})`;
    return this.database.rows(sql`
      SELECT r.scope, r.idempotency_key \`key\`, r.name, r.execution_id executionId, r.tries, t.fingerprint, t.handler,
        IF(${settled}, 'settled', r.state) state, TIMESTAMPDIFF(MICROSECOND, ${NOW}, t.expires_at) DIV 1000 retentionMs
      FROM ${recoveries} r FORCE INDEX (by_due) LEFT JOIN ${keys} t ON ${sameKey(sql`r`)} AND t.execution_id=r.execution_id
      WHERE r.due_at<=${NOW}
        AND (${settled} OR r.state<>'pending' OR r.name IN (${names}) AND t.lease_until<=${fromNow(-GRACE_MS)})
      LIMIT ${limit}`);
  }

  /** Counts a try before it starts, so that one which kills its process counts too. False if another has been made since. */
  async claimTry(recovery: DueRecovery): Promise<boolean> {
    const changed = await this.database.write(sql`
      UPDATE ${this.tables.recoveries} SET tries=tries+1, due_at=${fromNow(GRACE_MS)}
      WHERE ${matchingCalls([recovery])} AND tries=${recovery.tries} AND state='pending'`);
    return changed === 1;
  }

  async postpone(recoveries: Recovery[], ms = RECHECK_MS): Promise<void> {
    if (recoveries.length > 0)
      await this.database.write(
        sql`UPDATE ${this.tables.recoveries} SET due_at=${fromNow(ms)} WHERE ${matchingCalls(recoveries)}`,
      );
  }

  async end(recovery: Recovery, state: 'done' | 'given_up'): Promise<void> {
    await this.database.write(sql`
      UPDATE ${this.tables.recoveries} SET state=${state}, due_at=${fromNow(RECHECK_MS)} WHERE ${matchingCalls([recovery])}`);
  }

  async remove(recoveries: Recovery[]): Promise<void> {
    if (recoveries.length > 0)
      await this.database.write(
        sql`DELETE FROM ${this.tables.recoveries} WHERE ${matchingCalls(recoveries)}`,
      );
  }
}
