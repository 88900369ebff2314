import { hostname } from 'node:os';
import type { Connection } from '../../shared/mysql/connection.js';
import { isLockedNow } from '../../shared/mysql/errors.js';
import type { ServerTraits } from '../../shared/mysql/server-settings.js';
import type { Session } from '../../shared/mysql/session.js';
import {
  caseOf,
  epochMs,
  fromNow,
  identifier,
  matchPairs,
  NOW,
  sql,
  type Sql,
} from '../../shared/mysql/sql.js';
import type { Sweep } from '../../shared/mysql/sweep.js';
import {
  rowOfEach,
  type Claim,
  type Completion,
  type KeyRecord,
  type Owned,
  type RecordKey,
  type RecordState,
  type SavedStep,
  type Takeover,
} from './records.js';

/** A larger response, or list of steps, is written and read apart from its batch, which it would hold up. */
export const BATCHED_BYTES = 32 * 1024;

const PRIMARY_KEY = [sql`scope`, sql`idempotency_key`] as const;
const OWNER = sql`owner`;
const INSTANCE = sql`${`${hostname().slice(0, 64)}:${process.pid}`}`;

export const LAPSED = sql`(state<>'running' OR lease_until<=${NOW})`;
export const EXPIRED = sql`(expires_at<=${NOW} AND ${LAPSED})`;

export function matching(keys: readonly RecordKey[]): Sql {
  return matchPairs(PRIMARY_KEY, keys, ({ scope, key }) => [scope, key]);
}

/** Matches the keys that are still running under these tokens. A token belongs to one key, so they need no pairing. */
function ownedBy(owners: readonly Owned[]): Sql {
  return sql`${matching(owners)} AND owner IN (${owners.map(({ owner }) => owner)}) AND state='running'`;
}

/**
 * The statements of a key's life, each for a whole batch. They force the primary key, because MySQL
 * would scan a small table and wait on the locks of unrelated rows. A read gives one result for each key, in order.
 */
export class KeyTable {
  readonly name = identifier(`${this.tablePrefix}keys`);
  readonly keyed = sql`${this.name} t FORCE INDEX (PRIMARY)`;
  readonly sweep: Sweep = { table: this.name, primaryKey: PRIMARY_KEY, expired: EXPIRED };

  constructor(
    private readonly tablePrefix: string,
    private readonly server: ServerTraits,
  ) {}

  /**
   * Resolves to the number of rows that were new; an upsert cannot tell. IGNORE would also cut a long
   * value, but `record-key.ts` has refused or clipped those. Rows go in key order, as every statement locks them.
   */
  insert(session: Session, claims: readonly Claim[]): Promise<number> {
    const rows = claims
      .toSorted((a, b) => a.scope.compare(b.scope) || a.key.compare(b.key))
      .map(
        ({ scope, key, fingerprint, owner, resumable, leaseMs, retentionMs, handler, label }) =>
          sql`(${scope},${key},${fingerprint},${owner},owner,${resumable},${NOW},${fromNow(leaseMs)},${fromNow(retentionMs)},${handler},${INSTANCE},${label})`,
      );
    return session.write(sql`
      INSERT IGNORE INTO ${this.name}
        (scope, idempotency_key, fingerprint, owner, execution_id, resumable, created_at, lease_until, expires_at, handler, instance, label)
      VALUES ${rows}`);
  }

  async read(session: Session, keys: readonly RecordKey[]): Promise<(KeyRecord | undefined)[]> {
    const records = await session.rows<KeyRecord>(sql`
      SELECT scope, idempotency_key \`key\`, fingerprint, owner, execution_id executionId, state, resumable,
        ${LAPSED} lapsed, ${EXPIRED} expired, LENGTH(response) responseBytes,
        IF(LENGTH(response)<=${BATCHED_BYTES}, response, NULL) response
      FROM ${this.keyed} WHERE ${matching(keys)}`);
    for (const record of records) {
      // The driver gives a number as 1 or '1', by server.
      record.responseBytes = Number(record.responseBytes);
      record.resumable = Number(record.resumable) === 1;
      record.lapsed = Number(record.lapsed) === 1;
      record.expired = Number(record.expired) === 1;
    }
    return rowOfEach(keys, records);
  }

  readOwned(session: Session, owners: readonly Owned[]) {
    const columns = sql`
      state, ${epochMs(sql`lease_until`)} untilMs, TIMESTAMPDIFF(MICROSECOND, lease_until, ${NOW}) DIV 1000 lapsedMs`;
    type Row = { state: RecordState; untilMs: string; lapsedMs: string };
    return this.select<Row>(session, owners, columns);
  }

  async readLarge(session: Session, owners: readonly Owned[]) {
    const rows = await this.select<{ value: Buffer | null }>(
      session,
      owners,
      sql`COALESCE(response, steps) value`,
    );
    return rows.map((row) => row?.value);
  }

  /**
   * Moves the leases by a millisecond, which shows whether the rows can be written. It waits for a commit that is
   * still under way, or on Galera makes that commit fail, so a read that follows tells the commit's outcome.
   */
  shiftLeases(session: Session, owners: readonly Owned[], byMs = 1): Promise<number> {
    return session.write(sql`
      UPDATE ${this.keyed} SET lease_until=lease_until+INTERVAL ${byMs * 1000} MICROSECOND WHERE ${ownedBy(owners)}`);
  }

  /**
   * Leaves out the rows that are locked. This only spares the next write a wait, and decides nothing. TiDB has no
   * SKIP LOCKED, and sees locks only inside a transaction, so there the locked rows are found by halving.
   */
  async unlocked<Key extends RecordKey>(connection: Connection, keys: Key[]): Promise<Key[]> {
    const { canSkipLocked } = this.server;
    if (!canSkipLocked && !connection.inTransaction)
      return connection.transaction(() => this.unlocked(connection, keys));
    try {
      const rows = await connection.rows<RecordKey>(sql`
        SELECT scope, idempotency_key \`key\` FROM ${this.keyed} WHERE ${matching(keys)}
        FOR UPDATE ${canSkipLocked ? sql`SKIP LOCKED` : sql`NOWAIT`}`);
      const found = rowOfEach(keys, rows);
      return keys.filter((_, index) => found[index]);
    } catch (error) {
      if (canSkipLocked || !isLockedNow(error)) throw error;
      const half = keys.length >> 1;
      if (half === 0) return [];
      const first = await this.unlocked(connection, keys.slice(0, half));
      return first.concat(await this.unlocked(connection, keys.slice(half)));
    }
  }

  /** The UPDATE's own condition decides who wins. Of two claims for one key, the first counts. */
  takeOver(session: Session, claims: readonly Takeover[]): Promise<number> {
    const each = (value: (claim: Takeover) => Sql | Buffer) =>
      caseOf(sql`TRUE`, claims, (claim) => matching([claim]), value);
    return session.write(sql`
      UPDATE ${this.keyed}
      SET owner=${each((claim) => claim.owner)}, state='running', status=NULL, attempt=attempt+1, instance=${INSTANCE},
        fingerprint=${each((claim) => claim.fingerprint)},
        lease_until=${each((claim) => fromNow(claim.leaseMs))}, expires_at=${each((claim) => fromNow(claim.retentionMs))}
      WHERE ${matching(claims)} AND resumable AND state<>'completed' AND ${LAPSED} AND NOT ${EXPIRED}
        AND fingerprint=${each((claim) => claim.replaces)} AND owner<>${each((claim) => claim.owner)}`);
  }

  /** Call it after `takeOver`, when the old owner can no longer add a step. */
  readResumptions(session: Session, owners: readonly Owned[]) {
    const columns = sql`
      execution_id executionId, attempt, LENGTH(steps) stepBytes, IF(LENGTH(steps)<=${BATCHED_BYTES}, steps, NULL) steps`;
    type Row = { executionId: Buffer; attempt: number; stepBytes: unknown; steps: Buffer | null };
    return this.select<Row>(session, owners, columns);
  }

  renew(session: Session, owners: readonly Owned[], leaseMs: number): Promise<number> {
    return session.write(
      sql`UPDATE ${this.keyed} SET lease_until=${fromNow(leaseMs)} WHERE ${ownedBy(owners)}`,
    );
  }

  /** Takes at most one entry for each record. */
  appendSteps(session: Session, steps: readonly SavedStep[], inAppTransaction = false): Promise<number> {
    const frames = caseOf(
      OWNER,
      steps,
      (step) => step.owner,
      (step) => step.frame,
    );
    return session.write(sql`
      ${this.update(inAppTransaction)} SET steps=CONCAT(COALESCE(steps,X''),${frames}) WHERE ${ownedBy(steps)}`);
  }

  /** In the app's transaction. It also moves the lease a little, so that the row counts as changed under any driver flags. */
  setResumable(session: Session, owned: Owned, isResumable: boolean): Promise<number> {
    return session.write(sql`
      ${this.update(true)} SET resumable=${isResumable}, lease_until=lease_until+INTERVAL 1000 MICROSECOND
      WHERE ${ownedBy([owned])}`);
  }

  /** Whether each step was saved by a write whose answer was lost. */
  async wereSaved(session: Session, steps: readonly SavedStep[]): Promise<boolean[]> {
    await this.shiftLeases(session, steps);
    const rows = await this.select<{ steps: Buffer | null }>(session, steps, sql`steps`);
    return steps.map(({ frame }, index) => rows[index]?.steps?.includes(frame) ?? false);
  }

  completion(completions: readonly Completion[], inAppTransaction = false): Sql {
    const each = (value: (one: Completion) => Buffer | number) =>
      caseOf(OWNER, completions, (one) => one.owner, value);
    return sql`
      ${this.update(inAppTransaction)} SET state='completed', lease_until=${NOW}, steps=NULL, status=${each((one) => one.status)},
        response=${each((one) => one.response)}
      WHERE ${ownedBy(completions)}`;
  }

  suspend(session: Session, owners: readonly Owned[]): Promise<number> {
    return session.write(sql`
      UPDATE ${this.keyed} SET state='suspended', lease_until=${NOW} WHERE ${ownedBy(owners)}`);
  }

  free(session: Session, owners: readonly Owned[]): Promise<number> {
    return session.write(sql`DELETE t FROM ${this.keyed} WHERE ${ownedBy(owners)}`);
  }

  deleteExpired(session: Session, keys: readonly RecordKey[]): Promise<number> {
    return session.write(sql`DELETE t FROM ${this.keyed} WHERE ${matching(keys)} AND ${EXPIRED}`);
  }

  /** Gives nothing for a key that has another owner, or no row. */
  private async select<Row>(session: Session, owners: readonly Owned[], columns: Sql) {
    const rows = await session.rows<Owned & Row>(sql`
      SELECT scope, idempotency_key \`key\`, owner, ${columns} FROM ${this.keyed} WHERE ${matching(owners)}`);
    return rowOfEach(owners, rows).map((row, index) =>
      row?.owner.equals(owners[index]!.owner) ? row : undefined,
    );
  }

  /**
   * `inAppTransaction` says that the transaction is the app's, whose snapshot may be older than the last renewal of the
   * lease. MariaDB would refuse the write for that, though the fence looks at the row as it is now. Its
   * `SET STATEMENT … FOR` changes a setting for the one UPDATE that follows.
   */
  private update(inAppTransaction: boolean): Sql {
    return inAppTransaction && this.server.hasSnapshotIsolation
      ? sql`SET STATEMENT innodb_snapshot_isolation=OFF FOR UPDATE ${this.keyed}`
      : sql`UPDATE ${this.keyed}`;
  }
}
