import { Injectable } from '@nestjs/common';
import { Database } from '../../../shared/mysql/database.js';
import { sql } from '../../../shared/mysql/sql.js';
import { DAY_MS } from '../../../shared/time.js';
import { AccountsService } from '../../accounts/accounts.service.js';
import { formatMoney } from '../../billing/money.js';
import { Catalog } from '../../catalog/index.js';
import { dayAt, dayToSql } from '../../platform/days.js';
import { databaseTimeMs } from '../database-time.js';
import { accountIdGroups } from '../in-groups.js';
import { ReplayCounter } from './replay-counter.js';

type Figure =
  'spend' | 'checks' | 'cacheHits' | 'vendorCallsSaved' | 'cacheSaved' | 'replays' | 'replaysSaved';
type Row = { day: string } & Partial<Record<Figure, string>>;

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
    const fromMs = (await databaseTimeMs(this.database)) - (length - 1) * DAY_MS;
    const from = dayAt(fromMs);
    const rows = [...(await this.usageSince(from)), ...(await this.replaysSince(from))];
    const days = new Map(Array.from({ length }, (_, index) => [dayAt(fromMs + index * DAY_MS), [] as Row[]]));
    for (const row of rows) days.get(row.day)?.push(row);
    return {
      total: sum([...days.values()].flat()),
      days: Array.from(days, ([day, ofDay]) => ({ day, ...sum(ofDay) })),
    };
  }

  private async usageSince(from: string): Promise<Row[]> {
    const paid = this.catalog.products.filter((product) => !product.isLocal);
    const byVendor = paid.length > 0 ? sql`product IN (${paid.map(({ id }) => id)})` : sql`FALSE`;
    const rows: Row[] = [];
    for (const ids of await accountIdGroups(this.accounts)) {
      const part = await this.database.rows<Row>(sql`
        SELECT CAST(day AS CHAR) day, SUM(charged-refunded) spend, SUM(calls) checks, SUM(cache_hits) cacheHits,
          SUM(IF(${byVendor},cache_hits,0)) vendorCallsSaved,
          SUM(IF(${byVendor} AND cache_hits>0,CAST(charged AS DECIMAL(40))*cache_hits DIV calls,0)) cacheSaved
        FROM daily_usage FORCE INDEX (PRIMARY)
        WHERE account_id IN (${ids}) AND day>=${dayToSql(from)} GROUP BY daily_usage.day`);
      rows.push(...part);
    }
    return rows;
  }

  private replaysSince(from: string): Promise<Row[]> {
    return this.database.rows<Row>(sql`
      SELECT CAST(day AS CHAR) day, SUM(replays) replays, SUM(saved) replaysSaved
      FROM daily_replays WHERE day>=${dayToSql(from)} GROUP BY daily_replays.day`);
  }
}
