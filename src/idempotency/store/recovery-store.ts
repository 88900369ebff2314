import { Batcher } from '../../shared/mysql/batcher.js';
import type { Database } from '../../shared/mysql/database.js';
import type { Session } from '../../shared/mysql/session.js';
import { fromNow, joined, NOW, sql, type Sql } from '../../shared/mysql/sql.js';
import { RECHECK_MS, sameKey, type KeyStates } from './key-states.js';
import { nameOf, type RecordKey } from './records.js';

/** How long a caller has to come back before its work is done without it. */
const GRACE_MS = 2000;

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

  private readonly tries = new Batcher({
    name: 'recovery_try',
    admitted: true,
    run: (recoveries: DueRecovery[]) =>
      this.database.transaction((session) => this.claimTries(session, recoveries)),
  });

  private readonly endings = { done: this.ending('done'), given_up: this.ending('given_up') };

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
  claimTry(recovery: DueRecovery): Promise<boolean> {
    return this.tries.submit(recovery);
  }

  async postpone(recoveries: Recovery[], ms = RECHECK_MS): Promise<void> {
    if (recoveries.length > 0)
      await this.database.write(
        sql`UPDATE ${this.keyed} SET due_at=${fromNow(ms)} WHERE ${matchingCalls(recoveries)}`,
      );
  }

  async end(recovery: Recovery, state: Ended): Promise<void> {
    await this.endings[state].submit(recovery);
  }

  async remove(recoveries: Recovery[]): Promise<void> {
    if (recoveries.length > 0)
      await this.database.write(sql`DELETE r FROM ${this.keyed} WHERE ${matchingCalls(recoveries)}`);
  }

  /** Without the hint, MySQL would scan a small table and wait on the locks of unrelated rows. */
  private get keyed(): Sql {
    return sql`${this.tables.recoveries} r FORCE INDEX (PRIMARY)`;
  }

  /** The calls belong to different keys, since those of one key take turns. */
  private async claimTries(session: Session, recoveries: DueRecovery[]): Promise<boolean[]> {
    const untried = recoveries.map(
      (recovery) => sql`${matchingCalls([recovery])} AND tries=${recovery.tries}`,
    );
    const rows = await session.rows<Recovery>(sql`
      SELECT scope, idempotency_key \`key\`, name, execution_id executionId FROM ${this.keyed}
      WHERE (${joined(untried, ' OR ')}) AND state='pending' FOR UPDATE`);
    if (rows.length > 0)
      await session.write(sql`
        UPDATE ${this.keyed} SET tries=tries+1, due_at=${fromNow(GRACE_MS)} WHERE ${matchingCalls(rows)}`);
    const claimed = new Set(rows.map(nameOf));
    return recoveries.map((recovery) => claimed.has(nameOf(recovery)));
  }

  private ending(state: Ended) {
    return new Batcher({
      name: 'recovery_end',
      admitted: true,
      run: async (recoveries: Recovery[]) => {
        await this.database.write(sql`
          UPDATE ${this.keyed} SET state=${state}, due_at=${fromNow(RECHECK_MS)} WHERE ${matchingCalls(recoveries)}`);
        return [];
      },
    });
  }
}
