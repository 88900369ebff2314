import type { Database } from '../../shared/mysql/database.js';
import { NOW, sql, type Sql } from '../../shared/mysql/sql.js';
import { sweep } from '../../shared/mysql/sweep.js';

/** A call with a result that was not charged, and so has no ledger entry to name its key and its vendor. */
export interface CallNote {
  accountId: number;
  executionId: string;
  idempotencyKey: Buffer;
  /** By product. */
  vendors: Record<string, string | undefined>;
}

export type NewNote = CallNote & { scope: string };

/** Each note expires with its key, whose time starts again with every attempt. Only the key's row knows that time. */
export function insertNotes(notes: readonly NewNote[]): Sql {
  const rows = notes.map(
    ({ accountId, executionId, scope, idempotencyKey: key, vendors }) => sql`
      (${accountId},${executionId},${key},${JSON.stringify(vendors)},
        (SELECT k.expires_at FROM onceover_keys k WHERE k.scope=${scope} AND k.idempotency_key=${key}))`,
  );
  return sql`INSERT INTO call_notes (account_id, execution_id, idempotency_key, vendors, expires_at) VALUES ${rows}`;
}

/** The note of the call with this id, which is in one of these accounts. */
export async function findNote(
  database: Database,
  accountIds: readonly number[],
  executionId: string,
): Promise<CallNote | undefined> {
  const [row] = await database.rows<{ accountId: number; idempotencyKey: Buffer; vendors: string }>(sql`
    SELECT account_id accountId, idempotency_key idempotencyKey, vendors FROM call_notes
    WHERE account_id IN (${accountIds}) AND execution_id=${executionId}`);
  return row && { ...row, executionId, vendors: JSON.parse(row.vendors) as CallNote['vendors'] };
}

export function sweepNotes(database: Database): Promise<boolean> {
  return sweep(database, {
    table: sql`call_notes`,
    primaryKey: [sql`account_id`, sql`execution_id`],
    expired: sql`expires_at<=${NOW}`,
  });
}
