import { EntitySchema, type MigrationInterface, type QueryRunner } from 'typeorm';
import type { MigrationClass } from '../../shared/mysql/migrate.js';

export function recoveryEntity(tablePrefix: string): EntitySchema {
  return new EntitySchema({
    name: `${tablePrefix}recoveries`,
    tableName: `${tablePrefix}recoveries`,
    synchronize: false,
    columns: {
      scope: { name: 'scope', type: 'varbinary', length: 191, primary: true },
      key: { name: 'idempotency_key', type: 'varbinary', length: 191, primary: true },
      name: { name: 'name', type: 'varbinary', length: 191, primary: true },
      executionId: { name: 'execution_id', type: 'binary', length: 16 },
      state: { name: 'state', type: 'enum', enum: ['pending', 'done', 'given_up'] },
      tries: { name: 'tries', type: 'int', unsigned: true },
      dueAt: { name: 'due_at', type: 'datetime', precision: 3 },
    },
    indices: [{ name: 'by_due', columns: ['dueAt'] }],
  });
}

export function recoveryMigrations(tablePrefix: string): MigrationClass[] {
  const table = `${tablePrefix}recoveries`;

  class CreateRecoveries implements MigrationInterface {
    readonly name = `create_${table}_1798848000002`;

    async up(runner: QueryRunner): Promise<void> {
      await runner.query(`
        CREATE TABLE IF NOT EXISTS \`${table}\` (
          scope VARBINARY(191) NOT NULL,
          idempotency_key VARBINARY(191) NOT NULL,
          name VARBINARY(191) NOT NULL,
          execution_id BINARY(16) NOT NULL,
          state ENUM('pending', 'done', 'given_up') NOT NULL,
          tries INT UNSIGNED NOT NULL,
          due_at DATETIME(3) NOT NULL,
          PRIMARY KEY (scope, idempotency_key, name),
          KEY by_due (due_at)
        ) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin`);
    }

    // Version 0.2 made this table under another migration's name, so reverting this one must not lose its rows.
    async down(runner: QueryRunner): Promise<void> {
      if (!(await runner.hasTable(`${tablePrefix}watchlist`)))
        await runner.query(`DROP TABLE IF EXISTS \`${table}\``);
    }
  }

  return [CreateRecoveries];
}
