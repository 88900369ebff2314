import { Column, Entity, Index, PrimaryColumn, type QueryRunner } from 'typeorm';
import { migration } from '../../shared/mysql/migrate.js';
import { matchPairs, sql } from '../../shared/mysql/sql.js';
import { uuidFromBytes } from '../../shared/mysql/uuid.js';
import { AccountRow } from './billing.entities.js';

const PAGE_KEYS = 2000;

/** A call with a result that was not charged, and so has no ledger entry to name its key and its vendor. */
@Entity('call_notes')
export class CallNoteRow extends AccountRow {
  @PrimaryColumn({ name: 'execution_id', type: 'varbinary', length: 36 })
  executionId!: Buffer;

  @Column({ name: 'idempotency_key', type: 'varbinary', length: 191 })
  idempotencyKey!: Buffer;

  /** JSON: the vendor of each product. */
  @Column({ type: 'text' })
  vendors!: string;

  /** When the call's key expires: the retention after its first use, which is the time in the call's id. */
  @Index('by_expiry')
  @Column({ name: 'expires_at', type: 'datetime', precision: 3 })
  expiresAt!: Date;
}

export const CreateCallNotes = migration(
  'create_call_notes_1798934401002',
  async (runner) => {
    await runner.query(`
      CREATE TABLE IF NOT EXISTS call_notes (
        account_id INT UNSIGNED NOT NULL,
        execution_id VARBINARY(36) NOT NULL,
        idempotency_key VARBINARY(191) NOT NULL,
        vendors TEXT NOT NULL,
        expires_at DATETIME(3) NOT NULL,
        PRIMARY KEY (account_id, execution_id),
        KEY by_expiry (expires_at)
      ) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin`);
    for (const { id } of (await runner.query('SELECT id FROM accounts')) as { id: number }[])
      await noteStoredCalls(runner, id);
  },
  'DROP TABLE IF EXISTS call_notes',
);

/** Notes the stored calls whose key is not in the ledger. It reads and writes apart, so it locks no key. */
async function noteStoredCalls(runner: QueryRunner, accountId: number): Promise<void> {
  for (let after: Buffer | undefined = Buffer.alloc(0); after;) {
    const calls = (await runner.query(
      sql`
        SELECT idempotency_key \`key\`, execution_id id, CAST(expires_at AS CHAR) expiry FROM onceover_keys
        WHERE scope=${String(accountId)} AND idempotency_key>${after} AND state='completed' AND IFNULL(status,200)=200
        ORDER BY idempotency_key LIMIT ${PAGE_KEYS}`.text,
    )) as { key: Buffer; id: Buffer; expiry: string }[];
    if (calls.length === 0) return;
    const ofCalls = matchPairs([sql`account_id`, sql`reference`], calls, ({ id }) => [
      accountId,
      uuidFromBytes(id),
    ]);
    const entries = (await runner.query(
      sql`SELECT reference FROM ledger FORCE INDEX (once) WHERE ${ofCalls} AND idempotency_key IS NOT NULL`
        .text,
    )) as { reference: Buffer }[];
    const named = new Set(entries.map(({ reference }) => reference.toString()));
    const rows = calls
      .filter(({ id }) => !named.has(uuidFromBytes(id)))
      .map(
        ({ key, id, expiry }) =>
          sql`(${accountId},${uuidFromBytes(id)},${key},'{}',CONVERT(${expiry} USING ascii))`,
      );
    if (rows.length > 0) await runner.query(sql`INSERT IGNORE INTO call_notes VALUES ${rows}`.text);
    after = calls[PAGE_KEYS - 1]?.key;
  }
}
