import type { EntitySchema } from 'typeorm';
import type { MigrationClass } from '../shared/mysql/migrate.js';
import { checkModuleOptions, DEFAULT_TABLE_PREFIX } from './options.js';
import { resultCacheEntity, resultCacheMigrations } from './result-cache/result-cache.schema.js';
import { keyEntity, keyMigrations } from './store/key.schema.js';
import { recoveryEntity, recoveryMigrations } from './store/recovery.schema.js';

/** For teams that set `migrate: false` and run their own DDL. */
export function idempotencyMigrations(tablePrefix = DEFAULT_TABLE_PREFIX): MigrationClass[] {
  checkModuleOptions({ tablePrefix }, 'idempotencyMigrations');
  return [
    ...keyMigrations(tablePrefix),
    ...resultCacheMigrations(tablePrefix),
    ...recoveryMigrations(tablePrefix),
  ];
}

/** For reading the tables through TypeORM. The module does not need them registered. */
export function idempotencyEntities(tablePrefix = DEFAULT_TABLE_PREFIX): EntitySchema[] {
  return [keyEntity(tablePrefix), resultCacheEntity(tablePrefix), recoveryEntity(tablePrefix)];
}
