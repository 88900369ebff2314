import { Batcher } from '../../shared/mysql/batcher.js';
import type { Database } from '../../shared/mysql/database.js';
import type { Session } from '../../shared/mysql/session.js';
import { caseOf, fromNow, joined, NOW, sql, type Sql } from '../../shared/mysql/sql.js';
import { MAX_PAUSE_MS, RECOVERY_DELAY_MS } from '../durations.js';
import { sameKey, type KeyStates } from './key-states.js';
import { nameOf, type RecordKey } from './records.js';

/** One call of a `@Recoverable` method. Its input is among the steps of its key. */
export interface Recovery extends RecordKey {
  name: Buffer;
  executionId: Buffer;
}

type Ended = 'done' | 'given_up';

export interface DueRecovery extends Recovery {
  /** `settled` stands for a key that is completed or gone. */
  state: 'pending' | Ended | 'settled';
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

/**
 * The `@Recoverable` calls that have begun. A later poll deletes a row, so that completing its key needs no extra
 * write.
 */
export class RecoveryStore {
  private readonly additions = new Batcher({
    name: 'recovery',
    run: async (recoveries: Recovery[]) => {
      const rows = recoveries.map(
        ({ scope, key, name, executionId }) =>
          sql`(${scope},${key},${name},${executionId},'pending',0,${fromNow(RECOVERY_DELAY_MS)})`,
      );
      await this.database.write(sql`
        INSERT INTO ${this.tables.recoveries} (scope, idempotency_key, name, execution_id, state, tries, due_at) VALUES ${rows}
        ON DUPLICATE KEY UPDATE tries=IF(execution_id=VALUES(execution_id), tries, 0), execution_id=VALUES(execution_id),
          state='pending', due_at=VALUES(due_at)`);
      return [];
    },
  });

  private readonly tries = new Batcher({
    name: 'recovery_try',
    run: (recoveries: DueRecovery[]) =>
      this.database.transaction((session) => this.claimTries(session, recoveries)),
  });

  private readonly endings = new Batcher({
    name: 'recovery_end',
    run: async (ended: (Recovery & { state: Ended })[]) => {
      const states = caseOf(
        sql`TRUE`,
        ended,
        (one) => matchingCalls([one]),
        (one) => one.state,
      );
      await this.database.write(sql`
        UPDATE ${this.keyed} SET state=${states}, due_at=${fromNow(MAX_PAUSE_MS)} WHERE ${matchingCalls(ended)}`);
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

  /** The rows that are due: those to delete or postpone, and the calls named in `names` that nobody is running. */
  due(names: string[], limit: number): Promise<DueRecovery[]> {
    const { recoveries, keys } = this.tables;
    const settled = sql`(t.owner IS NULL OR t.state='completed' OR t.expires_at<=${NOW})`;
    return this.database.rows(sql`
      SELECT r.scope, r.idempotency_key \`key\`, r.name, r.execution_id executionId, r.tries, t.fingerprint, t.handler,
        IF(${settled}, 'settled', r.state) state, TIMESTAMPDIFF(MICROSECOND, ${NOW}, t.expires_at) DIV 1000 retentionMs
      FROM ${recoveries} r FORCE INDEX (by_due) LEFT JOIN ${keys} t ON ${sameKey(sql`r`)} AND t.execution_id=r.execution_id
      WHERE r.due_at<=${NOW}
        AND (${settled} OR r.state<>'pending' OR r.name IN (${names}) AND t.lease_until<=${fromNow(-RECOVERY_DELAY_MS)})
      LIMIT ${limit}`);
  }

  /**
   * Counts a try before it starts, so that a try which kills its process counts too. False if another instance
   * tried first.
   */
  claimTry(recovery: DueRecovery): Promise<boolean> {
    return this.tries.submit(recovery);
  }

  async postpone(recoveries: Recovery[], ms = MAX_PAUSE_MS): Promise<void> {
    if (recoveries.length > 0)
      await this.database.write(
        sql`UPDATE ${this.keyed} SET due_at=${fromNow(ms)} WHERE ${matchingCalls(recoveries)}`,
      );
  }

  async end(recovery: Recovery, state: Ended): Promise<void> {
    await this.endings.submit({ ...recovery, state });
  }

  async remove(recoveries: Recovery[]): Promise<void> {
    if (recoveries.length > 0)
      await this.database.write(sql`DELETE r FROM ${this.keyed} WHERE ${matchingCalls(recoveries)}`);
  }

  /** Without the hint, MySQL would scan a small table and wait on the locks of unrelated rows. */
  private get keyed(): Sql {
    return sql`${this.tables.recoveries} r FORCE INDEX (PRIMARY)`;
  }

  /** The calls belong to different keys, because the recoverer runs only one call of a key at a time. */
  private async claimTries(session: Session, recoveries: DueRecovery[]): Promise<boolean[]> {
    const untried = recoveries.map(
      (recovery) => sql`${matchingCalls([recovery])} AND tries=${recovery.tries}`,
    );
    const rows = await session.rows<Recovery>(sql`
      SELECT scope, idempotency_key \`key\`, name, execution_id executionId FROM ${this.keyed}
      WHERE (${joined(untried, ' OR ')}) AND state='pending' FOR UPDATE`);
    if (rows.length > 0)
      await session.write(sql`
        UPDATE ${this.keyed} SET tries=tries+1, due_at=${fromNow(RECOVERY_DELAY_MS)} WHERE ${matchingCalls(rows)}`);
    const claimed = new Set(rows.map(nameOf));
    return recoveries.map((recovery) => claimed.has(nameOf(recovery)));
  }
}
