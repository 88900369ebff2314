import { randomBytes } from 'node:crypto';
import { Injectable, Logger, type BeforeApplicationShutdown } from '@nestjs/common';
import { IdempotencyService } from '../../../index.js';
import { Database } from '../../../shared/mysql/database.js';
import { describeError } from '../../../shared/mysql/errors.js';
import { Periodic } from '../../../shared/mysql/periodic.js';
import { sql } from '../../../shared/mysql/sql.js';
import { SWEEP_INTERVAL_MS } from '../../../shared/mysql/sweep.js';
import { isId } from '../../accounts/account-name.js';
import { parseMoney, type Micros } from '../../billing/money.js';
import { dayAt, dayToSql, type Day } from '../../platform/days.js';
import { CallReplayCounter } from './call-replay-counter.js';

const FLUSH_MS = 5000;

const ID = { name: Buffer.from('"id":"'), value: /^[\da-f-]{36}(?=")/ };
const CHARGED = { name: Buffer.from('"charged":"'), value: /^\d{1,12}(\.\d{1,6})?(?=")/ };
const MAX_VALUE_BYTES = 37;

interface Tally {
  replays: number;
  saved: Micros;
  /** How many of `replays` the table is known to have. */
  flushed: number;
}

/**
 * A verification's id and total come ahead of its results, so the body need not be parsed.
 * The identifier between them cannot imitate a field, since JSON escapes quotes.
 */
function firstField(body: Buffer, { name, value }: typeof ID): string | undefined {
  const at = body.indexOf(name);
  if (at < 0) return undefined;
  const start = at + name.length;
  return value.exec(body.toString('latin1', start, start + MAX_VALUE_BYTES))?.[0];
}

/** Counts replays in memory, so that a replay costs no write, and saves the counts now and then. */
@Injectable()
export class ReplayCounter implements BeforeApplicationShutdown {
  private readonly logger = new Logger('Replays');
  private readonly processId = randomBytes(16);
  private readonly tallies = new Map<Day, Tally>();
  private readonly tasks = [
    new Periodic(FLUSH_MS, () => this.flush(), this.logger),
    new Periodic(FLUSH_MS, () => this.calls.flush(), this.logger),
    new Periodic(SWEEP_INTERVAL_MS, () => this.calls.sweep(), this.logger),
  ];

  constructor(
    private readonly database: Database,
    private readonly calls: CallReplayCounter,
    idempotency: IdempotencyService,
  ) {
    // Replays of admin requests and of test calls have other scopes, and are not counted.
    idempotency.on('replayed', ({ scope, response }) => isId(scope) && this.count(response.body));
  }

  /** Writes totals to rows of this process's own, so a write that is repeated or late counts nothing twice. */
  async flush(): Promise<void> {
    const due = [...this.tallies]
      .filter(([, tally]) => tally.replays > tally.flushed)
      .map(([day, tally]) => ({ day, tally, ...tally }));
    if (due.length === 0) return;
    const rows = due.map(
      ({ day, replays, saved }) => sql`(${dayToSql(day)},${this.processId},${replays},${saved})`,
    );
    await this.database.write(sql`
      INSERT INTO daily_replays (day, process_id, replays, saved) VALUES ${rows}
      ON DUPLICATE KEY UPDATE replays=GREATEST(replays,VALUES(replays)), saved=GREATEST(saved,VALUES(saved))`);
    for (const { tally, replays } of due) tally.flushed = replays;
  }

  /** By now the library has drained, and the database is still open. */
  async beforeApplicationShutdown(): Promise<void> {
    await Promise.all(this.tasks.map((task) => task.stop()));
    await Promise.all([this.flush(), this.calls.flush()]).catch((error: unknown) =>
      this.logger.warn(`The last count of replays was not saved: ${describeError(error)}`),
    );
  }

  private count(body: Buffer): void {
    const now = Date.now();
    const id = firstField(body, ID);
    if (id) this.calls.count(id, now);
    const day = dayAt(now);
    let tally = this.tallies.get(day);
    if (!tally) this.tallies.set(day, (tally = { replays: 0, saved: 0n, flushed: 0 }));
    tally.replays++;
    tally.saved += parseMoney(firstField(body, CHARGED) ?? '0');
  }
}
