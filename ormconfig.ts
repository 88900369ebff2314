import { DataSource } from 'typeorm';
import { loadEnvFile } from './src/service/platform/env-file.js';
import { dataSourceOptions } from './src/service/platform/schema.js';
import { readSettings } from './src/service/platform/settings.js';

loadEnvFile();

/** The service's entities and migrations on DATABASE_URL, for TypeORM's own command line. */
export default new DataSource(dataSourceOptions(readSettings(process.env).database));
