import { datetime, sql, type Sql } from '../../shared/mysql/sql.js';

/** The UTC day of a moment, as YYYY-MM-DD. */
export function dayAt(ms: number): string {
  return new Date(ms).toISOString().slice(0, 10);
}

export function dayToSql(day: string): Sql {
  return sql`DATE(${datetime(Date.parse(day))})`;
}
