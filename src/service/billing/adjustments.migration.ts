import { alterBesideTraffic } from '../../shared/mysql/alter.js';
import { migration } from '../../shared/mysql/migrate.js';

/** A last ENUM value and a last column change only the table's description, so no row is rewritten. */
export const AddAdjustments = migration(
  'add_adjustments_1798848001000',
  async (runner) => {
    if (await runner.hasColumn('ledger', 'reason')) return;
    await alterBesideTraffic(
      runner,
      `ALTER TABLE ledger MODIFY kind ENUM('top_up', 'charge', 'refund', 'adjustment') NOT NULL,
        ADD reason VARCHAR(191) NULL`,
    );
  },
  "ALTER TABLE ledger MODIFY kind ENUM('top_up', 'charge', 'refund') NOT NULL, DROP reason",
);
