import { migration } from '../../shared/mysql/migrate.js';

export const CreateBilling = migration(
  'create_billing_1798761600003',
  async (runner) => {
    await runner.query(`
      CREATE TABLE IF NOT EXISTS holds (
        account_id INT UNSIGNED NOT NULL,
        execution_id VARBINARY(36) NOT NULL,
        amount BIGINT NOT NULL,
        expires_at DATETIME(3) NOT NULL,
        PRIMARY KEY (account_id, execution_id)
      ) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin`);
    // The unique key is a second line of defence: it refuses a second charge for one result.
    await runner.query(`
      CREATE TABLE IF NOT EXISTS ledger (
        account_id INT UNSIGNED NOT NULL,
        number BIGINT NOT NULL,
        kind ENUM('top_up', 'charge', 'refund') NOT NULL,
        amount BIGINT NOT NULL,
        balance_after BIGINT NOT NULL,
        reference VARBINARY(191) NOT NULL,
        product VARCHAR(64) NOT NULL,
        cached BOOLEAN NOT NULL,
        idempotency_key VARBINARY(191) NULL,
        kept_until DATETIME(3) NULL,
        created_at DATETIME(3) NOT NULL,
        PRIMARY KEY (account_id, number),
        UNIQUE KEY once (account_id, reference, product, kind)
      ) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin`);
    await runner.query(`
      CREATE TABLE IF NOT EXISTS daily_usage (
        account_id INT UNSIGNED NOT NULL,
        day DATE NOT NULL,
        product VARCHAR(64) NOT NULL,
        calls BIGINT NOT NULL,
        cache_hits BIGINT NOT NULL,
        charged BIGINT NOT NULL,
        refunded BIGINT NOT NULL,
        PRIMARY KEY (account_id, day, product)
      ) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin`);
  },
  'DROP TABLE IF EXISTS holds, ledger, daily_usage',
);
