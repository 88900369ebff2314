import { randomBytes } from 'node:crypto';
import { Injectable, Logger, type BeforeApplicationShutdown } from '@nestjs/common';
import { IdempotencyService } from '../../../index.js';
import { Database } from '../../../shared/mysql/database.js';
import { describeError } from '../../../shared/mysql/errors.js';
import { Periodic } from '../../../shared/mysql/periodic.js';
import { datetime, epochMs, fromNow, NOW, sql, type Sql } from '../../../shared/mysql/sql.js';
import { sweep, SWEEP_INTERVAL_MS } from '../../../shared/mysql/sweep.js';
import { DAY_MS } from '../../../shared/time.js';
import { isId } from '../../accounts/account-name.js';
import { parseMoney, type Micros } from '../../billing/money.js';
import { dayAt, dayToSql } from '../../platform/days.js';
import { Settings } from '../../platform/settings.js';
import { inGroups } from '../in-groups.js';

const FLUSH_MS = 5000;

/**
 * The most distinct calls that are counted between two saves. While MySQL is down, as many again can wait in `unsaved`.
 */
export const MAX_CALLS = 50_000;
const BATCH_CALLS = 1000;

// A verification's id and total come ahead of its results, so the body need not be parsed.
// The identifier between them cannot imitate a field, since JSON escapes quotes.
const ID = /"id":"([\da-f-]{36})"/;
const CHARGED = /"charged":"(\d{1,12}(?:\.\d{1,6})?)"/;

/**
 * Counts replays by day and by call in memory, so that a replay costs no write, and saves the counts now and then
 * to rows of this process's own. It knows a call by its verification id alone, so it holds no key.
 */
@Injectable()
export class ReplayCounter implements BeforeApplicationShutdown {
  private readonly logger = new Logger('Replays');
  private readonly processId = randomBytes(16);
  /** Totals since the process started, by the time at which their UTC day began. */
  private readonly days = new Map<number, { replays: number; saved: Micros; changed: boolean }>();
  /** Counts since the last save. */
  private readonly calls = new Map<string, { replays: number; lastAtMs: number }>();
  /** Writes that have yet to succeed, in order. One that is repeated or late counts nothing twice. */
  private readonly unsaved: Sql[] = [];
  private batches = 0;
  private uncounted = 0;
  private readonly tasks = [
    new Periodic(FLUSH_MS, () => this.flush(), this.logger),
    new Periodic(SWEEP_INTERVAL_MS, () => this.sweep(), this.logger),
  ];

  constructor(
    private readonly database: Database,
    private readonly settings: Settings,
    idempotency: IdempotencyService,
  ) {
    idempotency.on('replayed', ({ scope, response }) => {
      // Replays of admin requests and of test calls have other scopes, and are not counted.
      if (!isId(scope)) return;
      const body = response.body.toString('latin1');
      this.count(ID.exec(body)?.[1], parseMoney(CHARGED.exec(body)?.[1] ?? '0'));
    });
  }

  /**
   * Counts one replay. `id` is undefined for the replay of a stored error, which counts only towards the day's total.
   */
  count(id: string | undefined, charged: Micros): void {
    const now = Date.now();
    const dayStartMs = now - (now % DAY_MS);
    const { replays = 0, saved = 0n } = this.days.get(dayStartMs) ?? {};
    this.days.set(dayStartMs, { replays: replays + 1, saved: saved + charged, changed: true });
    if (id === undefined) return;
    const before = this.calls.get(id)?.replays ?? 0;
    if (before === 0 && this.calls.size >= MAX_CALLS) this.uncounted++;
    else this.calls.set(id, { replays: before + 1, lastAtMs: now });
  }

  /** By verification id, over all instances. A call that was never replayed is left out. */
  async of(ids: readonly string[]): Promise<Map<string, { count: number; last_at: string }>> {
    if (ids.length === 0) return new Map();
    await this.flush().catch(() => undefined);
    const rows = await this.database.rows<{ id: Buffer; replays: string; lastAtMs: string }>(sql`
      SELECT execution_id id, SUM(replays) replays, ${epochMs(sql`MAX(last_at)`)} lastAtMs
      FROM call_replays WHERE execution_id IN (${ids}) GROUP BY execution_id`);
    return new Map(
      rows.map(({ id, replays, lastAtMs }) => [
        id.toString(),
        { count: Number(replays), last_at: new Date(Number(lastAtMs)).toISOString() },
      ]),
    );
  }

  async flush(): Promise<void> {
    // While MySQL is down this throws, so new counts stay in `calls`, which is bounded, and `unsaved` does not grow.
    await this.save();
    this.queueDays();
    this.queueCalls();
    await this.save();
  }

  sweep(): Promise<boolean> {
    return sweep(this.database, {
      table: sql`call_replays`,
      primaryKey: [sql`execution_id`, sql`process_id`],
      expired: sql`expires_at<=${NOW}`,
    });
  }

  /** By now the library has drained, and the database is still open. */
  async beforeApplicationShutdown(): Promise<void> {
    await Promise.all(this.tasks.map((task) => task.stop()));
    await this.flush().catch((error: unknown) =>
      this.logger.warn(`The last count of replays was not saved: ${describeError(error)}`),
    );
  }

  private queueDays(): void {
    for (const [dayStartMs, total] of this.days) {
      if (!total.changed) continue;
      total.changed = false;
      this.unsaved.push(sql`
        INSERT INTO daily_replays (day, process_id, replays, saved)
        VALUES (${dayToSql(dayAt(dayStartMs))},${this.processId},${total.replays},${total.saved})
        ON DUPLICATE KEY UPDATE replays=GREATEST(replays,VALUES(replays)), saved=GREATEST(saved,VALUES(saved))`);
    }
  }

  private queueCalls(): void {
    const expiry = fromNow(this.settings.retentionMs);
    for (const calls of inGroups([...this.calls], BATCH_CALLS)) {
      const batch = ++this.batches;
      const rows = calls.map(
        ([id, { replays, lastAtMs }]) =>
          sql`(${id},${this.processId},${replays},${batch},${datetime(lastAtMs)},${expiry})`,
      );
      this.unsaved.push(sql`
        INSERT INTO call_replays (execution_id, process_id, replays, batch, last_at, expires_at) VALUES ${rows}
        ON DUPLICATE KEY UPDATE replays=replays+IF(VALUES(batch)>batch,VALUES(replays),0),
          batch=GREATEST(batch,VALUES(batch)), last_at=GREATEST(last_at,VALUES(last_at))`);
    }
    this.calls.clear();
    if (this.uncounted > 0)
      this.logger.warn(`${this.uncounted} replays are missing from their calls' counts`);
    this.uncounted = 0;
  }

  private async save(): Promise<void> {
    for (let write; (write = this.unsaved[0]);) {
      await this.database.write(write);
      if (this.unsaved[0] === write) this.unsaved.shift();
    }
  }
}
