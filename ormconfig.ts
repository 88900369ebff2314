import { DataSource, getMetadataArgsStorage } from 'typeorm';
import { loadEnvFile } from './src/service/platform/env-file.js';
import { dataSourceOptions } from './src/service/platform/schema.js';
import { readSettings } from './src/service/platform/settings.js';

loadEnvFile();
const { database } = readSettings(process.env);

// The two servers describe the same tables differently, so TypeORM must know which it is to find real changes only.
const server = await new DataSource(database).initialize();
const [{ version }] = await server
  .query<[{ version: string }]>('SELECT VERSION() version')
  .finally(() => server.destroy());
const type = version.includes('MariaDB') ? 'mariadb' : 'mysql';

// This key was created with no rule, which MySQL calls NO ACTION and MariaDB calls RESTRICT.
const foreignKey = getMetadataArgsStorage().foreignKeys.find(({ name }) => name === 'api_key_account');
if (foreignKey && type === 'mariadb')
  Object.assign(foreignKey, { onDelete: 'RESTRICT', onUpdate: 'RESTRICT' });

/** The service's entities and migrations on DATABASE_URL, for TypeORM's own command line. */
export default new DataSource({ ...dataSourceOptions(database), type });
