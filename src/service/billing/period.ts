import { isISO8601 } from 'class-validator';
import { sql, type Sql } from '../../shared/mysql/sql.js';
import { DAY_MS } from '../../shared/time.js';
import { invalidRequest } from '../platform/api/api-error.js';
import { dayAt, dayToSql } from '../platform/days.js';

export const MAX_PERIOD_DAYS = 366;

/** UTC days, as YYYY-MM-DD. Both are included. */
export interface Period {
  from: string;
  to: string;
}

export function isDay(text: unknown): boolean {
  return typeof text === 'string' && /^[1-9]\d{3}-\d\d-\d\d$/.test(text) && isISO8601(text, { strict: true });
}

/** The default is this month so far. */
export function periodOf({ month, from, to }: Partial<Period> & { month?: string }): Period {
  if (month !== undefined) {
    if (from !== undefined || to !== undefined) throw invalidRequest('give either month, or from and to');
    const first = new Date(`${month}-01`);
    const lastMs = Date.UTC(first.getUTCFullYear(), first.getUTCMonth() + 1, 0);
    return { from: `${month}-01`, to: dayAt(lastMs) };
  }

  to ??= dayAt(Date.now());
  from ??= `${to.slice(0, 7)}-01`;
  const days = (Date.parse(to) - Date.parse(from)) / DAY_MS + 1;
  if (days < 1) throw invalidRequest('from must not be after to');
  if (days > MAX_PERIOD_DAYS) throw invalidRequest(`from and to may span at most ${MAX_PERIOD_DAYS} days`);
  return { from, to };
}

/** Tests a `day` column. */
export function within({ from, to }: Period): Sql {
  return sql`day BETWEEN ${dayToSql(from)} AND ${dayToSql(to)}`;
}
