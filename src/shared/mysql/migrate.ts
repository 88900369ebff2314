import { MigrationExecutor, type DataSource, type MigrationInterface, type QueryRunner } from 'typeorm';
import { siblingOf } from './sibling.js';

export type MigrationClass = new () => MigrationInterface;

const LOCK_WAIT_S = 300;

// Lock names are server-wide and at most 64 characters long.
const LOCK_NAME = `CONCAT('onceover:', LEFT(SHA2(DATABASE(), 256), 40))`;

/**
 * Runs the pending migrations, one instance at a time, and returns their names. `check` runs under the same
 * lock before anything is created, and may throw to prevent it.
 */
export async function migrate(
  appDataSource: DataSource,
  migrations: MigrationClass[],
  migrationsTableName: string,
  check?: (runner: QueryRunner) => Promise<void>,
): Promise<string[]> {
  const dataSource = await siblingOf(appDataSource, {}, { migrations, migrationsTableName }).initialize();
  try {
    const runner = dataSource.createQueryRunner();
    const [lock] = (await runner.query(`SELECT GET_LOCK(${LOCK_NAME}, ${LOCK_WAIT_S}) held`)) as {
      held: unknown;
    }[];
    if (Number(lock?.held) !== 1) {
      throw new Error(`Another instance has been migrating this database for over ${LOCK_WAIT_S} s`);
    }
    await check?.(runner);
    const executor = new MigrationExecutor(dataSource, runner);
    // MySQL commits each DDL statement by itself, so every migration is written to be safe to repeat.
    executor.transaction = 'none';
    return (await executor.executePendingMigrations()).map((migration) => migration.name);
  } finally {
    // Closing the connection frees the lock.
    await dataSource.destroy();
  }
}
