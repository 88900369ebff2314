import { Column, Entity, PrimaryColumn, type MigrationInterface, type QueryRunner } from 'typeorm';

/** One row, which says what the ledger's amounts are in. */
@Entity('ledger_currency')
export class LedgerCurrency {
  @PrimaryColumn({ type: 'tinyint', unsigned: true })
  id!: number;

  @Column({ type: 'char', length: 3 })
  code!: string;
}

export class CreateLedgerCurrency implements MigrationInterface {
  readonly name = 'create_ledger_currency_1798848001001';

  async up(runner: QueryRunner): Promise<void> {
    await runner.query(`
      CREATE TABLE IF NOT EXISTS ledger_currency (
        id TINYINT UNSIGNED NOT NULL,
        code CHAR(3) NOT NULL,
        PRIMARY KEY (id)
      ) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin`);
    // Every ledger that is older than this table is in dollars.
    await runner.query("INSERT INTO ledger_currency VALUES (1, 'USD') ON DUPLICATE KEY UPDATE id=id");
  }

  async down(runner: QueryRunner): Promise<void> {
    await runner.query('DROP TABLE IF EXISTS ledger_currency');
  }
}
