import { randomBytes } from 'node:crypto';
import { Injectable, Logger } from '@nestjs/common';
import { Database } from '../../../shared/mysql/database.js';
import { datetime, epochMs, fromNow, NOW, sql } from '../../../shared/mysql/sql.js';
import { sweep } from '../../../shared/mysql/sweep.js';
import { Settings } from '../../platform/settings.js';

/** The most calls that are counted between two saves. While MySQL is away, one more such set waits in memory. */
export const MAX_CALLS = 50_000;
const BATCH_CALLS = 1000;

interface Tally {
  replays: number;
  lastAtMs: number;
}

interface Batch {
  number: number;
  tallies: [id: string, tally: Tally][];
}

/** Counts each call's replays in memory. It knows a call by its verification id alone, so it holds no key. */
@Injectable()
export class CallReplayCounter {
  private readonly logger = new Logger('Replays');
  private readonly processId = randomBytes(16);
  private readonly tallies = new Map<string, Tally>();
  private readonly unsaved: Batch[] = [];
  private batches = 0;
  private uncounted = 0;

  constructor(
    private readonly database: Database,
    private readonly settings: Settings,
  ) {}

  count(id: string, atMs: number): void {
    const tally = this.tallies.get(id);
    if (tally) {
      tally.replays++;
      tally.lastAtMs = atMs;
    } else if (this.tallies.size < MAX_CALLS) this.tallies.set(id, { replays: 1, lastAtMs: atMs });
    else this.uncounted++;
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
    // While MySQL is away this throws, so new counts stay in `tallies`, which is bounded.
    await this.saveBatches();
    const due = [...this.tallies];
    this.tallies.clear();
    while (due.length > 0) this.unsaved.push({ number: ++this.batches, tallies: due.splice(0, BATCH_CALLS) });
    if (this.uncounted > 0)
      this.logger.warn(`${this.uncounted} replays are missing from their calls' counts`);
    this.uncounted = 0;
    await this.saveBatches();
  }

  sweep(): Promise<boolean> {
    return sweep(this.database, {
      table: sql`call_replays`,
      primaryKey: [sql`execution_id`, sql`process_id`],
      expired: sql`expires_at<=${NOW}`,
    });
  }

  /** Each row stores the number of its latest batch, so a write that is repeated or late counts nothing twice. */
  private async saveBatches(): Promise<void> {
    const expiry = fromNow(this.settings.retentionMs);
    for (let batch; (batch = this.unsaved[0]);) {
      const { number, tallies } = batch;
      const rows = tallies.map(
        ([id, { replays, lastAtMs }]) =>
          sql`(${id},${this.processId},${replays},${number},${datetime(lastAtMs)},${expiry})`,
      );
      await this.database.write(sql`
        INSERT INTO call_replays (execution_id, process_id, replays, batch, last_at, expires_at) VALUES ${rows}
        ON DUPLICATE KEY UPDATE replays=replays+IF(VALUES(batch)>batch,VALUES(replays),0),
          batch=GREATEST(batch,VALUES(batch)), last_at=GREATEST(last_at,VALUES(last_at))`);
      if (this.unsaved[0] === batch) this.unsaved.shift();
    }
  }
}
