import { devNull } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { compile } from '../../scripts/compile.js';
import nest11 from './nest11.cjs';

export default async function globalSetup() {
  // Nothing that a test starts may find the developer's own database.
  delete process.env.DATABASE_URL;
  process.env.ONCEOVER_ENV_FILE = devNull;

  if (process.env.SUITE === 'nest11') nest11.install();
  const out = await compile();
  process.env.ONCEOVER_BUILD = out;
  const load = (file) => import(pathToFileURL(join(out, 'test/support', file)).href);
  if (process.env.TEST_SERVER) {
    const { serverProgram } = await load('mysql-versions.js');
    process.env.ONCEOVER_MYSQLD = await serverProgram(process.env.TEST_SERVER);
  }
  const { startMysql } = await load('mysql-server.js');
  globalThis.mysql = await startMysql();
  process.env.ONCEOVER_TEST_MYSQL = globalThis.mysql.url('mysql');
}
