import { EntitySchema } from 'typeorm';
import { createTable, type MigrationClass } from '../../shared/mysql/migrate.js';

export function resultCacheEntity(tablePrefix: string): EntitySchema {
  return new EntitySchema({
    name: `${tablePrefix}results`,
    tableName: `${tablePrefix}results`,
    synchronize: false,
    columns: {
      identifierHash: { name: 'identifier_hash', type: 'binary', length: 32, primary: true },
      product: { name: 'product', type: 'varbinary', length: 191, primary: true },
      value: { name: 'value', type: 'mediumblob' },
      expiresAt: { name: 'expires_at', type: 'datetime', precision: 3 },
    },
    indices: [{ name: 'by_expiry', columns: ['expiresAt'] }],
  });
}

export function resultCacheMigrations(tablePrefix: string): MigrationClass[] {
  const table = `${tablePrefix}results`;
  const columns = `
    identifier_hash BINARY(32) NOT NULL,
    product VARBINARY(191) NOT NULL,
    value MEDIUMBLOB NOT NULL,
    expires_at DATETIME(3) NOT NULL,
    PRIMARY KEY (identifier_hash, product),
    KEY by_expiry (expires_at)`;
  return [createTable(`create_${table}_1798761600001`, table, columns)];
}
