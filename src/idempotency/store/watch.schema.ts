import {
  EntitySchema,
  type EntitySchemaColumnOptions,
  type MigrationInterface,
  type QueryRunner,
} from 'typeorm';
import type { MigrationClass } from '../../shared/mysql/migrate.js';

const KEY_COLUMNS: Record<string, EntitySchemaColumnOptions> = {
  scope: { name: 'scope', type: 'varbinary', length: 191, primary: true },
  key: { name: 'idempotency_key', type: 'varbinary', length: 191, primary: true },
};

const datetime = (name: string): EntitySchemaColumnOptions => ({ name, type: 'datetime', precision: 3 });

/** The small tables that keep unfinished work apart from the keys, so that those need no index for it. */
export function watchEntities(tablePrefix: string): EntitySchema[] {
  const table = (name: string) => ({
    name: tablePrefix + name,
    tableName: tablePrefix + name,
    synchronize: false,
  });
  return [
    new EntitySchema({
      ...table('watchlist'),
      columns: {
        ...KEY_COLUMNS,
        dueAt: datetime('due_at'),
        reportedOwner: { name: 'reported_owner', type: 'binary', length: 16, nullable: true },
      },
      indices: [{ name: 'by_due', columns: ['dueAt'] }],
    }),
    new EntitySchema({
      ...table('watch_marks'),
      columns: {
        retentionMs: { name: 'retention_ms', type: 'bigint', primary: true },
        seenUntil: datetime('seen_until'),
      },
    }),
    new EntitySchema({
      ...table('recoveries'),
      columns: {
        ...KEY_COLUMNS,
        name: { name: 'name', type: 'varbinary', length: 191, primary: true },
        executionId: { name: 'execution_id', type: 'binary', length: 16 },
        state: { name: 'state', type: 'enum', enum: ['pending', 'done', 'given_up'] },
        tries: { name: 'tries', type: 'int', unsigned: true },
        dueAt: datetime('due_at'),
      },
      indices: [{ name: 'by_due', columns: ['dueAt'] }],
    }),
  ];
}

export function watchMigrations(tablePrefix: string): MigrationClass[] {
  const tables = {
    watchlist: `
      scope VARBINARY(191) NOT NULL,
      idempotency_key VARBINARY(191) NOT NULL,
      due_at DATETIME(3) NOT NULL,
      reported_owner BINARY(16) NULL,
      PRIMARY KEY (scope, idempotency_key),
      KEY by_due (due_at)`,
    watch_marks: `
      retention_ms BIGINT NOT NULL,
      seen_until DATETIME(3) NOT NULL,
      PRIMARY KEY (retention_ms)`,
    recoveries: `
      scope VARBINARY(191) NOT NULL,
      idempotency_key VARBINARY(191) NOT NULL,
      name VARBINARY(191) NOT NULL,
      execution_id BINARY(16) NOT NULL,
      state ENUM('pending', 'done', 'given_up') NOT NULL,
      tries INT UNSIGNED NOT NULL,
      due_at DATETIME(3) NOT NULL,
      PRIMARY KEY (scope, idempotency_key, name),
      KEY by_due (due_at)`,
  };

  class CreateWatchTables implements MigrationInterface {
    readonly name = `create_${tablePrefix}watchlist_1798848000001`;

    async up(runner: QueryRunner): Promise<void> {
      for (const [name, columns] of Object.entries(tables)) {
        await runner.query(`
          CREATE TABLE IF NOT EXISTS \`${tablePrefix}${name}\` (${columns})
          ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin`);
      }
    }

    async down(runner: QueryRunner): Promise<void> {
      for (const name of Object.keys(tables))
        await runner.query(`DROP TABLE IF EXISTS \`${tablePrefix}${name}\``);
    }
  }

  return [CreateWatchTables];
}
