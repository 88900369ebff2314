import { alterBesideTraffic } from '../../shared/mysql/alter.js';
import { migration } from '../../shared/mysql/migrate.js';
import { RemoveBulkKeys } from './bulk-keys.migration.js';

/** The columns are added at once, and the index is built while charges go on. In one statement, they would rebuild the table. */
export const AttributeCharges = migration(
  'attribute_charges_1798934401001',
  async (runner) => {
    const has = async (query: string) => ((await runner.query(query)) as unknown[]).length > 0;
    await runner.query(`
      CREATE TABLE IF NOT EXISTS daily_key_usage (
        account_id INT UNSIGNED NOT NULL,
        day DATE NOT NULL,
        api_key_id INT UNSIGNED NOT NULL,
        calls BIGINT NOT NULL,
        cache_hits BIGINT NOT NULL,
        charged BIGINT NOT NULL,
        refunded BIGINT NOT NULL,
        PRIMARY KEY (account_id, day, api_key_id)
      ) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin`);
    if (!(await runner.hasColumn('ledger', 'vendor'))) {
      // MySQL writes faster to a table that has been rebuilt since its columns changed, and an empty one takes no time.
      const rebuild = (await has('SELECT 1 FROM ledger LIMIT 1')) ? '' : ', FORCE';
      await alterBesideTraffic(
        runner,
        `ALTER TABLE ledger ADD api_key_id INT UNSIGNED NULL, ADD vendor VARCHAR(64) NULL${rebuild}`,
      );
    }
    // An instance of version 0.1 may have written more such keys after that migration first ran.
    await new RemoveBulkKeys().up(runner);
    if (!(await has("SHOW INDEX FROM ledger WHERE Key_name='by_key'")))
      await alterBesideTraffic(
        runner,
        'ALTER TABLE ledger ADD KEY by_key (account_id, idempotency_key), LOCK=NONE',
      );
  },
  async (runner) => {
    await runner.query('ALTER TABLE ledger DROP KEY by_key, DROP api_key_id, DROP vendor');
    await runner.query('DROP TABLE IF EXISTS daily_key_usage');
  },
);
