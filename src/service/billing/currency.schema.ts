import { Column, Entity, PrimaryColumn } from 'typeorm';
import { migration } from '../../shared/mysql/migrate.js';

/** One row, which says what the ledger's amounts are in. */
@Entity('ledger_currency')
export class LedgerCurrency {
  @PrimaryColumn({ type: 'tinyint', unsigned: true })
  id!: number;

  @Column({ type: 'char', length: 3 })
  code!: string;
}

export const CreateLedgerCurrency = migration(
  'create_ledger_currency_1798848001001',
  async (runner) => {
    await runner.query(`
      CREATE TABLE IF NOT EXISTS ledger_currency (
        id TINYINT UNSIGNED NOT NULL,
        code CHAR(3) NOT NULL,
        PRIMARY KEY (id)
      ) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin`);
    // Every ledger that is older than this table is in dollars.
    await runner.query("INSERT INTO ledger_currency VALUES (1, 'USD') ON DUPLICATE KEY UPDATE id=id");
  },
  'DROP TABLE IF EXISTS ledger_currency',
);
