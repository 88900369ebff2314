import type { PoolOptions } from 'mysql2';
import { DataSource, type DataSourceOptions } from 'typeorm';

export type MysqlOptions = Extract<DataSourceOptions, { type: 'mysql' | 'mariadb' }>;

/** A new DataSource on the primary server of the app's, with none of its entities or start-up tasks. */
export function siblingOf(
  appDataSource: DataSource,
  pool: PoolOptions,
  overrides: Partial<MysqlOptions> = {},
): DataSource {
  const { options } = appDataSource;
  if (options.type !== 'mysql' && options.type !== 'mariadb') {
    throw new Error(`Onceover needs a DataSource of type "mysql" or "mariadb", not "${options.type}"`);
  }
  return new DataSource({
    ...options,
    ...options.replication?.master,
    replication: undefined,
    entities: [],
    subscribers: [],
    migrations: [],
    synchronize: false,
    dropSchema: false,
    migrationsRun: false,
    cache: false,
    logging: false,
    logger: undefined,
    extra: { ...(options.extra as PoolOptions | undefined), ...pool },
    ...overrides,
  });
}
