import { randomBytes } from 'node:crypto';
import { createConnection, createPool } from 'mysql2/promise';
import type { LocalMysql } from '../../src/cli/local-mysql/local-mysql.js';
import { connectionOptions } from '../../src/shared/mysql/url.js';

export { startMysql } from './mysql-server.js';

export type TestDatabase = Awaited<ReturnType<typeof createDatabase>>;

/** An empty database on the run's shared server, or on one from `startMysql`. */
export async function createDatabase(server?: LocalMysql) {
  const serverUrl = server?.url('mysql') ?? process.env.ONCEOVER_TEST_MYSQL;
  if (!serverUrl) throw new Error('Outside jest, pass createDatabase a server from startMysql.');
  const name = `test_${randomBytes(6).toString('hex')}`;
  const url = serverUrl.replace('/mysql?', `/${name}?`);
  const administer = async (sql: string) => {
    const connection = await createConnection(serverUrl);
    await connection.query(sql).finally(() => connection.end());
  };

  await administer(`CREATE DATABASE ${name} CHARACTER SET utf8mb4`);
  const pool = createPool({ uri: url, connectionLimit: 4, timezone: 'Z', supportBigNumbers: true });
  return {
    name,
    url,
    options: connectionOptions(url),
    async query<Row = Record<string, unknown>>(
      this: void,
      sql: string,
      params: unknown[] = [],
    ): Promise<Row[]> {
      const [rows] = await pool.query(sql, params);
      return rows as Row[];
    },
    async drop(this: void): Promise<void> {
      await pool.end();
      await administer(`DROP DATABASE ${name}`);
    },
  };
}
