import { Batcher } from '../../shared/mysql/batcher.js';
import { DEADLINE_MS, type Database } from '../../shared/mysql/database.js';
import { datetime, epochMs, fromNow, joined, NOW, sql, type Sql } from '../../shared/mysql/sql.js';
import { MAX_PAUSE_MS } from '../durations.js';
import { FAILED, sameKey, type KeyStates } from './key-states.js';
import { EXPIRED, matching } from './key-table.js';
import type { Owned, RecordKey } from './records.js';

/** A claim that takes longer than its deadline runs no handler, so every key that matters is visible by then. */
const SETTLED_MS = DEADLINE_MS + 1000;

const SCAN_ROWS = 5000;
export const DUE_ROWS = 200;
const MAX_COUNTED = 100_000;

export interface Mark {
  retentionMs: number;
  seenUntil: number;
  now: number;
}

export interface WatchedKey extends Owned {
  /** `settled` stands for a key that is gone, or completed and not failed. */
  state: string;
  executionId: Buffer;
  attempt: number;
  handler: Buffer | null;
  label: Buffer | null;
}

/**
 * Finds the keys that may need a person, without an index on their state. Keys of one retention enter the
 * index on expiry in the order of their claims, so a mark follows each retention through that index and
 * reads every key once, seconds after its claim. The few that are unfinished or failed go on a watchlist.
 */
export class WatchStore {
  private readonly additions = new Batcher({
    name: 'watch',
    run: (keys: RecordKey[]) => this.insert(keys, fromNow(SETTLED_MS)).then(() => []),
  });

  constructor(
    private readonly database: Database,
    private readonly tables: KeyStates,
  ) {}

  /** A new mark starts from the beginning, and so finds the keys from before it. */
  async addMarks(retentionsMs: number[]): Promise<void> {
    const rows = retentionsMs.map((ms) => sql`(${Math.round(ms)},${datetime(0)})`);
    await this.database.write(
      sql`INSERT IGNORE INTO ${this.tables.marks} (retention_ms, seen_until) VALUES ${rows}`,
    );
  }

  /** For a key whose retention has no mark. */
  async add(key: RecordKey): Promise<void> {
    await this.additions.submit(key);
  }

  async marks(): Promise<Mark[]> {
    const rows = await this.database.rows<Record<keyof Mark, unknown>>(sql`
      SELECT retention_ms retentionMs, ${epochMs(sql`seen_until`)} seenUntil, ${epochMs(NOW)} now FROM ${this.tables.marks}`);
    return rows.map((row) => ({
      retentionMs: Number(row.retentionMs),
      seenUntil: Number(row.seenUntil),
      now: Number(row.now),
    }));
  }

  /** Moves a mark past one batch of keys, and says whether more are waiting. Where there are none, it writes nothing. */
  async advance({ retentionMs, seenUntil, now }: Mark): Promise<boolean> {
    const { database, tables } = this;
    const upTo = (ms: number) => this.byExpiry(seenUntil, ms);
    const [batch] = await database.rows<{ size: unknown; last: unknown }>(sql`
      SELECT COUNT(*) size, ${epochMs(sql`MAX(expires_at)`)} last FROM (
        SELECT expires_at FROM ${upTo(now + retentionMs - SETTLED_MS)} ORDER BY expires_at LIMIT ${SCAN_ROWS}) batch`);
    if (Number(batch!.size) === 0) return false;
    const last = Number(batch!.last);
    const found = await database.rows<RecordKey>(sql`
      SELECT scope, idempotency_key \`key\` FROM ${upTo(last)} AND (state<>'completed' OR ${FAILED})`);
    if (found.length > 0) await this.insert(found, NOW);
    const moved = await database.write(sql`
      UPDATE ${tables.marks} SET seen_until=${datetime(last)}
      WHERE retention_ms=${retentionMs} AND seen_until=${datetime(seenUntil)}`);
    // An instance that finds the mark moved leaves the backlog to the one that is ahead.
    return moved === 1 && Number(batch!.size) === SCAN_ROWS;
  }

  /** The watched keys that are due, but for those that may still finish by themselves. */
  due(): Promise<WatchedKey[]> {
    const { watchlist, keys, state } = this.tables;
    const view = sql`CASE WHEN t.owner IS NULL OR ${EXPIRED} THEN 'settled' WHEN ${FAILED} THEN 'failed'
      WHEN t.state='completed' THEN 'settled' ELSE ${state} END`;
    return this.database.rows(sql`
      SELECT w.scope, w.idempotency_key \`key\`, t.owner, t.execution_id executionId, t.attempt, t.handler, t.label, ${view} state
      FROM ${watchlist} w FORCE INDEX (by_due) LEFT JOIN ${keys} t ON ${sameKey(sql`w`)}
      WHERE w.due_at<=${NOW} AND ${view} NOT IN ('running','resumable') LIMIT ${DUE_ROWS}`);
  }

  async remove(keys: RecordKey[]): Promise<void> {
    if (keys.length > 0)
      await this.database.write(
        sql`DELETE FROM ${this.tables.watchlist} WHERE ${matching(keys)} AND due_at<=${NOW}`,
      );
  }

  async postpone(keys: RecordKey[]): Promise<void> {
    if (keys.length > 0)
      await this.database.write(
        sql`UPDATE ${this.tables.watchlist} SET due_at=${fromNow(MAX_PAUSE_MS)} WHERE ${matching(keys)}`,
      );
  }

  /** Resolves to true for one instance only, once for each attempt. */
  async claimReport(key: Owned): Promise<boolean> {
    const changed = await this.database.write(sql`
      UPDATE ${this.tables.watchlist} SET reported_owner=${key.owner}
      WHERE ${matching([key])} AND NOT reported_owner<=>${key.owner}`);
    return changed === 1;
  }

  /** Counts the watchlist together with the keys that no mark has passed yet. */
  async count(): Promise<{ state: string; count: unknown; oldestAgeMs: unknown }[]> {
    const { watchlist, keys, state } = this.tables;
    const unseen = (await this.marks()).map(
      ({ seenUntil, now, retentionMs }) => sql`
        UNION (SELECT scope, idempotency_key FROM (
          SELECT scope, idempotency_key, state<>'completed' OR ${FAILED} wanted
          FROM ${this.byExpiry(seenUntil, now + retentionMs + SETTLED_MS)} ORDER BY expires_at DESC LIMIT ${MAX_COUNTED}
        ) recent WHERE wanted)`,
    );
    return this.database.rows(sql`
      SELECT state, COUNT(*) count, MAX(ageMs) oldestAgeMs FROM (
        SELECT IF(${FAILED}, 'failed', ${state}) state, TIMESTAMPDIFF(MICROSECOND, t.created_at, ${NOW}) DIV 1000 ageMs
        FROM ((SELECT scope, idempotency_key FROM ${watchlist} ORDER BY reported_owner IS NULL, due_at LIMIT ${MAX_COUNTED}) ${joined(unseen, ' ')}) w
        STRAIGHT_JOIN ${keys} t ON ${sameKey(sql`w`)} WHERE NOT ${EXPIRED}
      ) watched GROUP BY state`);
  }

  private byExpiry(afterMs: number, untilMs: number): Sql {
    return sql`${this.tables.keys} t FORCE INDEX (by_expiry) WHERE expires_at>${datetime(afterMs)} AND expires_at<=${datetime(untilMs)}`;
  }

  private insert(keys: RecordKey[], dueAt: Sql): Promise<number> {
    return this.database.write(sql`
      INSERT INTO ${this.tables.watchlist} (scope, idempotency_key, due_at)
      VALUES ${keys.map(({ scope, key }) => sql`(${scope},${key},${dueAt})`)} ON DUPLICATE KEY UPDATE due_at=${dueAt}`);
  }
}
