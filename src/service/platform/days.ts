import { datetime, sql, type Sql } from '../../shared/mysql/sql.js';
import { DAY_MS } from '../../shared/time.js';

/** A UTC day, counted from 1970. */
export type Day = number;

/** The `day` column as a `Day`. */
export const DAY_COLUMN = sql`DATEDIFF(day,'1970-01-01')`;

export function dayAt(ms: number): Day {
  return Math.floor(ms / DAY_MS);
}

export function dayToSql(day: Day): Sql {
  return sql`DATE(${datetime(day * DAY_MS)})`;
}

export function formatDay(day: Day): string {
  return new Date(day * DAY_MS).toISOString().slice(0, 10);
}
