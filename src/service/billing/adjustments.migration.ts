import type { MigrationInterface, QueryRunner } from 'typeorm';
import { alterBesideTraffic } from '../../shared/mysql/alter.js';

/** A last ENUM value and a last column change only the table's description, so no row is rewritten. */
export class AddAdjustments implements MigrationInterface {
  readonly name = 'add_adjustments_1798848001000';

  async up(runner: QueryRunner): Promise<void> {
    if (await runner.hasColumn('ledger', 'reason')) return;
    await alterBesideTraffic(
      runner,
      `ALTER TABLE ledger MODIFY kind ENUM('top_up', 'charge', 'refund', 'adjustment') NOT NULL,
        ADD reason VARCHAR(191) NULL`,
    );
  }

  async down(runner: QueryRunner): Promise<void> {
    await runner.query(
      "ALTER TABLE ledger MODIFY kind ENUM('top_up', 'charge', 'refund') NOT NULL, DROP reason",
    );
  }
}
