import { fromNow, NOW, sql, type Sql } from '../../shared/mysql/sql.js';
import { timeOfUuid, uuidFromBytes } from '../../shared/mysql/uuid.js';
import { UNCLAIMED_MS } from '../durations.js';
import type { Engine } from '../engine.js';
import { refuseUnknown } from '../options.js';
import { NO_SCOPE } from '../store/records.js';
import type { DeferredCall, DeferredQuery, DeferredSelection } from './key-details.js';
import { checkLimit, MAX_PAGE, statesOf } from './key-reader.js';

const STATE = sql`CASE WHEN state='given_up' THEN 'abandoned' WHEN run_at<=${fromNow(-UNCLAIMED_MS)} THEN 'overdue' ELSE 'waiting' END`;

function bytesOf(id: string): Buffer {
  const hex = id.replaceAll('-', '');
  if (!/^[\da-f]{32}$/i.test(hex)) throw new RangeError('The id of a deferred call is a UUID');
  return Buffer.from(hex, 'hex');
}

/** An operator's view of deferred calls, and changes to them. */
export class DeferredOperator {
  constructor(private readonly engine: Engine) {}

  async list(query: DeferredQuery): Promise<DeferredCall[]> {
    refuseUnknown(query, ['state', 'name', 'after', 'limit'], 'IdempotencyService.listDeferred');
    const { state = ['abandoned', 'overdue'], name, after, limit = 100 } = query;
    checkLimit(limit);
    const states = statesOf(state, ['waiting', 'overdue', 'abandoned']);
    const rows = await this.engine.database.rows<DeferredCall & { id: Buffer }>(sql`
      SELECT idempotency_key id, name, tries, ${STATE} state FROM ${this.engine.recoveries.keyed} WHERE scope=${NO_SCOPE}
        AND idempotency_key>${after ? bytesOf(after) : ''} AND ${name === undefined || sql`name=${name}`}
        AND ${STATE} IN (${states}) ORDER BY idempotency_key LIMIT ${limit}`);
    return rows.map((row) => {
      const id = uuidFromBytes(row.id);
      return { ...row, id, name: row.name.toString(), createdAt: new Date(timeOfUuid(id)) };
    });
  }

  retry(which: DeferredSelection): Promise<number> {
    return this.change(
      which,
      (rows) => sql`
        UPDATE ${this.engine.recoveries.keyed} SET state='pending', tries=0, cut_offs=0, run_at=${NOW} WHERE ${rows} AND state='given_up'`,
    );
  }

  drop(which: DeferredSelection): Promise<number> {
    return this.change(which, (rows) => sql`DELETE r FROM ${this.engine.recoveries.keyed} WHERE ${rows}`);
  }

  /** Rows are changed by their ids, because a statement that scanned would wait for open transactions. */
  private async change(which: DeferredSelection, statement: (rows: Sql) => Sql): Promise<number> {
    const write = (ids: string[]) =>
      this.engine.database.write(
        statement(sql`scope=${NO_SCOPE} AND idempotency_key IN (${ids.map(bytesOf)})`),
      );
    if ('id' in which) return write([which.id]);
    if (typeof which.name !== 'string') throw new TypeError('Give the id or the name of the deferred calls');
    for (let changed = 0, after: string | undefined; ;) {
      const page = await this.list({ name: which.name, state: 'abandoned', after, limit: MAX_PAGE });
      if (page.length === 0) return changed;
      changed += await write(page.map(({ id }) => id));
      after = page.at(-1)!.id;
    }
  }
}
