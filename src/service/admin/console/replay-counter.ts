import { randomBytes } from 'node:crypto';
import { Injectable, Logger, type BeforeApplicationShutdown } from '@nestjs/common';
import { parseMoney, type Micros } from '../../billing/money.js';
import { IdempotencyService } from '../../../index.js';
import { Database } from '../../../shared/mysql/database.js';
import { describeError } from '../../../shared/mysql/errors.js';
import { Periodic } from '../../../shared/mysql/periodic.js';
import { sql } from '../../../shared/mysql/sql.js';
import { dayAt, dayToSql, type Day } from './days.js';

const FLUSH_MS = 5000;

const CHARGED = Buffer.from('"charged":"');
const AMOUNT = /^\d{1,12}(\.\d{1,6})?(?=")/;
const MAX_AMOUNT_BYTES = 20;

interface Tally {
  replays: number;
  saved: Micros;
  /** How many of `replays` the table is known to have. */
  flushed: number;
}

/**
 * A verification's total is its first `charged`, ahead of the results, so the body need not be parsed.
 * The identifier before it cannot imitate it, since JSON escapes quotes.
 */
function chargedIn(body: Buffer): Micros {
  const at = body.indexOf(CHARGED);
  if (at < 0) return 0n;
  const start = at + CHARGED.length;
  const amount = AMOUNT.exec(body.toString('latin1', start, start + MAX_AMOUNT_BYTES));
  return amount ? parseMoney(amount[0]) : 0n;
}

/** Counts replays in memory, so that a replay costs no write, and saves the counts now and then. */
@Injectable()
export class ReplayCounter implements BeforeApplicationShutdown {
  private readonly logger = new Logger('Replays');
  private readonly processId = randomBytes(16);
  private readonly tallies = new Map<Day, Tally>();
  private readonly flushing = new Periodic(FLUSH_MS, () => this.flush(), this.logger);

  constructor(
    private readonly database: Database,
    idempotency: IdempotencyService,
  ) {
    idempotency.on('replayed', ({ response }) => this.count(chargedIn(response.body)));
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
    await this.flushing.stop();
    await this.flush().catch((error: unknown) =>
      this.logger.warn(`The last count of replays was not saved: ${describeError(error)}`),
    );
  }

  private count(charged: Micros): void {
    const day = dayAt(Date.now());
    let tally = this.tallies.get(day);
    if (!tally) this.tallies.set(day, (tally = { replays: 0, saved: 0n, flushed: 0 }));
    tally.replays++;
    tally.saved += charged;
  }
}
