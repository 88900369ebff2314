import { DataSource } from 'typeorm';
import { Account } from '../accounts/account.entity.js';
import { CreateAccounts } from '../accounts/accounts.migration.js';
import { ApiKey } from '../accounts/api-key.entity.js';
import { DailyUsage, Hold, LedgerEntry } from '../billing/billing.entities.js';
import { CreateBilling } from '../billing/billing.migration.js';
import { CreateDailyReplays, DailyReplays } from '../admin/console/replays.schema.js';
// The same exports as the library's entry, without Nest: TypeORM's command line loads this file through
// ts-node, which cannot resolve Nest 12's subpaths.
// oxlint-disable-next-line no-restricted-imports
import { idempotencyEntities, idempotencyMigrations } from '../../idempotency/schema.js';
import { migrate } from '../../shared/mysql/migrate.js';
import type { MysqlOptions } from '../../shared/mysql/sibling.js';

const MIGRATIONS = [...idempotencyMigrations(), CreateAccounts, CreateBilling, CreateDailyReplays];
const MIGRATIONS_TABLE = 'onceover_migrations';

export function dataSourceOptions(database: MysqlOptions): MysqlOptions {
  return {
    ...database,
    // Billing sends several statements in a round trip. Their values are always hexadecimal or numbers.
    multipleStatements: true,
    entities: [...idempotencyEntities(), Account, ApiKey, Hold, LedgerEntry, DailyUsage, DailyReplays],
    migrations: MIGRATIONS,
    migrationsTableName: MIGRATIONS_TABLE,
  };
}

/** Brings the schema up to date, and returns the names of the migrations that it ran. */
export async function migrateService(database: MysqlOptions): Promise<string[]> {
  try {
    return await migrate(new DataSource(database), MIGRATIONS, MIGRATIONS_TABLE);
  } catch (cause) {
    const { message, code } = cause as NodeJS.ErrnoException;
    throw new Error(`Cannot use the database in DATABASE_URL: ${message || code}`, { cause });
  }
}
