import type { Database } from './database.js';
import { matchPairs, sql, type Sql } from './sql.js';

export const SWEEP_INTERVAL_MS = 5000;

const SWEEP_ROWS = 500;

export interface Sweep {
  table: Sql;
  primaryKey: readonly [Sql, Sql];
  /** True of a row that may go. It must bound the indexed `expires_at`. */
  expired: Sql;
}

/**
 * Deletes one small batch by primary key, and says whether more is waiting. Finding the rows takes no
 * lock and the delete checks them again, so any number of instances may sweep beside traffic.
 */
export async function sweep(database: Database, { table, primaryKey, expired }: Sweep): Promise<boolean> {
  const rows = await database.rows<{ head: Buffer; tail: Buffer }>(sql`
    SELECT ${primaryKey[0]} head, ${primaryKey[1]} tail FROM ${table}
    WHERE ${expired} ORDER BY expires_at LIMIT ${SWEEP_ROWS}`);
  if (rows.length === 0) return false;
  const deleted = await database.write(sql`
    DELETE t FROM ${table} t FORCE INDEX (PRIMARY)
    WHERE ${matchPairs(primaryKey, rows, ({ head, tail }) => [head, tail])} AND ${expired}`);
  // If another instance deleted these rows first, this one stops and leaves the backlog to it.
  return rows.length === SWEEP_ROWS && deleted > 0;
}
