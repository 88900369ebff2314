import { Injectable } from '@nestjs/common';
import { Database } from '../../../shared/mysql/database.js';
import { sql } from '../../../shared/mysql/sql.js';
import { AccountsService } from '../../accounts/accounts.service.js';
import { formatMoney } from '../../billing/money.js';
import { Catalog } from '../../catalog/index.js';
import { DAY_COLUMN, dayAt, dayToSql, formatDay, type Day } from '../../platform/days.js';
import { databaseTimeMs } from '../database-time.js';
import { accountIdGroups } from '../in-groups.js';
import { ReplayCounter } from './replay-counter.js';

type Figure =
  'spend' | 'checks' | 'cacheHits' | 'vendorCallsSaved' | 'cacheSaved' | 'replays' | 'replaysSaved';
type Row = { day: Day } & Partial<Record<Figure, string>>;

function sum(rows: readonly Row[]) {
  const total = (name: Figure) => rows.reduce((soFar, row) => soFar + BigInt(row[name] ?? 0), 0n);
  return {
    spend: formatMoney(total('spend')),
    checks: Number(total('checks')),
    cache_hits: Number(total('cacheHits')),
    vendor_calls_saved: Number(total('vendorCallsSaved')),
    cache_saved: formatMoney(total('cacheSaved')),
    replays: Number(total('replays')),
    replays_saved: formatMoney(total('replaysSaved')),
  };
}

/** Spend, checks and savings by UTC day, over all accounts and instances. */
@Injectable()
export class Activity {
  constructor(
    private readonly accounts: AccountsService,
    private readonly database: Database,
    private readonly replays: ReplayCounter,
    private readonly catalog: Catalog,
  ) {}

  /** The last `length` days, today included. */
  async over(length: number) {
    await this.replays.flush().catch(() => undefined);
    const from = dayAt(await databaseTimeMs(this.database)) - length + 1;
    const rows = [...(await this.usageSince(from)), ...(await this.replaysSince(from))];
    const days = Array.from({ length }, (): Row[] => []);
    for (const row of rows) days[row.day - from]?.push(row);
    return {
      total: sum(days.flat()),
      days: days.map((day, index) => ({ day: formatDay(from + index), ...sum(day) })),
    };
  }

  private async usageSince(from: Day): Promise<Row[]> {
    const paid = this.catalog.products.filter((product) => !product.isLocal);
    const byVendor = paid.length > 0 ? sql`product IN (${paid.map(({ id }) => id)})` : sql`FALSE`;
    const rows: Row[] = [];
    for (const ids of await accountIdGroups(this.accounts)) {
      const part = await this.database.rows<Row>(sql`
        SELECT ${DAY_COLUMN} day, SUM(charged-refunded) spend, SUM(calls) checks, SUM(cache_hits) cacheHits,
          SUM(IF(${byVendor},cache_hits,0)) vendorCallsSaved,
          SUM(IF(${byVendor} AND cache_hits>0,CAST(charged AS DECIMAL(40))*cache_hits DIV calls,0)) cacheSaved
        FROM daily_usage FORCE INDEX (PRIMARY)
        WHERE account_id IN (${ids}) AND day>=${dayToSql(from)} GROUP BY daily_usage.day`);
      rows.push(...part);
    }
    return rows;
  }

  private replaysSince(from: Day): Promise<Row[]> {
    return this.database.rows<Row>(sql`
      SELECT ${DAY_COLUMN} day, SUM(replays) replays, SUM(saved) replaysSaved
      FROM daily_replays WHERE day>=${dayToSql(from)} GROUP BY daily_replays.day`);
  }
}
