import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { readSettings } from '../../src/service/platform/settings.js';
import { built, scratchFolder } from '../support/build.js';
import { onceover, startProcess, startServer } from '../support/process.js';
import { apiCaller, httpProduct, productsFile, startService } from '../support/service.js';
import { order, useService } from './harness.js';

const world = useService();

test.each([
  ['DATABASE_URL', ''],
  ['DATABASE_URL', 'postgres://user:hunter2@127.0.0.1/db'],
  ['DATABASE_URL', 'mysql://user:hunter2@127.0.0.1/db?sslmode=require'],
  ['DATABASE_URL', 'mysql://user:hunter2@127.0.0.1/db?sslCa=no-such-file'],
  ['PORT', '65536'],
  ['IDEMPOTENCY_LEASE_MS', '15s'],
  ['IDEMPOTENCY_RETENTION_DAYS', '0'],
  ['ENCRYPTION_KEYS', 'hunter2'],
  ['ENCRYPTION_REQUIRED', 'true'],
  ['OPERATOR_TOKEN', 'hunter2'],
  ['LOG_LEVEL', 'loud'],
])('%s=%s is refused by name, and not quoted', (name, value) => {
  const read = () => readSettings({ ...world.env, [name]: value });
  expect(read).toThrow(new RegExp(`^${name}`));
  expect(read).not.toThrow('hunter2');
});

test('an ONCEOVER_ENV_FILE that is missing is refused, since its keys and catalogue would be left out', async () => {
  expect(await onceover(['migrate'], { ...world.env, ONCEOVER_ENV_FILE: 'no-such.env' })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('ONCEOVER_ENV_FILE'),
  });
});

describe('src/main.ts, which `nest start` runs', () => {
  test('takes its settings from the environment, and then from the file', async () => {
    const ONCEOVER_ENV_FILE = join(scratchFolder('env'), 'service.env');
    const lines = [
      `\ufeffDATABASE_URL="${world.database.url}"`,
      'IDEMPOTENCY_RETENTION_DAYS=7 # a week',
      'PORT=bad',
    ];
    writeFileSync(ONCEOVER_ENV_FILE, lines.join('\r\n'));
    const { apiKey } = await world.account();
    const server = await startServer('src/main.ts', [], { ONCEOVER_ENV_FILE, PORT: '0' });
    const balance = await apiCaller(server.url, apiKey)
      .get('/v1/balance')
      .finally(() => server.stop());
    expect(balance.json.retention_days).toBe(7);
    expect(await server.exited).toMatchObject({ code: 0, stderr: '' });
  });

  test('exits when a provider fails after the database has been opened', async () => {
    const script = join(scratchFolder('failing'), 'preload.mjs');
    writeFileSync(
      script,
      `import 'reflect-metadata';
      const { AppModule } = await import(${JSON.stringify(built('src/app.module.ts'))});
      const { DataSource } = await import('typeorm');
      const useFactory = () => Promise.reject(new Error('no luck'));
      Reflect.defineMetadata('providers', [{ provide: 'x', inject: [DataSource], useFactory }], AppModule);`,
    );
    expect(await startProcess('src/main.ts', [], world.env, ['--import', script]).exited).toMatchObject({
      code: 1,
      stderr: 'onceover: no luck\n',
    });
  });

  test.each([
    ['ONCEOVER_ENV_FILE', 'no-such.env'],
    ['DATABASE_URL', 'postgres://user:hunter2@127.0.0.1/db'],
  ])('names a bad %s in one line', async (name, value) => {
    const { code, stderr } = await startProcess('src/main.ts', [], { ...world.env, [name]: value }).exited;
    expect([code, stderr]).toEqual([1, expect.stringMatching(`^onceover: ${name}: .*\n$`)]);
    expect(stderr).not.toContain('hunter2');
  });
});

test('.env.example lists every setting', () => {
  const asked = new Set<string>();
  readSettings(new Proxy(world.env, { get: (env, name: string) => (asked.add(name), env[name]) }));
  const example = readFileSync('.env.example', 'utf8');
  expect([...asked].filter((name) => !example.includes(`${name}=`))).toEqual([]);
  expect(asked.size).toBeGreaterThan(5);
});

test.each([
  ['a setting', () => ({ IDEMPOTENCY_LEASE_MS: '-1' }), /IDEMPOTENCY_LEASE_MS/],
  [
    'catalogue',
    () => ({ PRODUCTS_FILE: productsFile([httpProduct('a', world.vendor.url, { price: 1 })]) }),
    /PRODUCTS_FILE.*products\[0\]\.price/,
  ],
  [
    'database',
    () => ({ DATABASE_URL: world.database.url.replace('/test_', '/none_') }),
    /DATABASE_URL.*Unknown database/,
  ],
  ['port', () => ({ PORT: new URL(world.one.url).port }), /PORT.*EADDRINUSE/],
])('a bad %s stops the boot', async (_name, env, cause) => {
  expect(await onceover(['serve'], { ...world.env, PORT: '0', ...env() })).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(cause),
  });
});

test('ENCRYPTION_KEYS hides responses, steps and cached results, and can be rotated', async () => {
  const [oldKey, newKey] = [randomBytes(32).toString('base64'), randomBytes(32).toString('base64')];
  const account = await world.account();
  const using = async (keys: string, call: string, idempotencyKey?: string) => {
    const service = await startService(world.database, { ...world.env, ENCRYPTION_KEYS: keys });
    return (
      await apiCaller(service.url, account.apiKey).verify(order(call), idempotencyKey).finally(service.close)
    ).json;
  };
  const plainRows = () =>
    world.database
      .query(`SELECT 1 FROM (SELECT response v FROM onceover_keys UNION ALL SELECT steps FROM onceover_keys
      UNION ALL SELECT value FROM onceover_results) t WHERE v LIKE '%verdict%' OR v LIKE '%private%'`);

  await using(oldKey, 'private-1', 'k');
  await world.whileLedgerRefuses(() => using(oldKey, 'private-2', 'half'));
  expect(await plainRows()).toEqual([]);

  expect(await using(`${newKey}, ${oldKey}`, 'private-1', 'k')).toMatchObject({
    replayed: true,
    identifier: 'private-1',
  });
  expect(await using(newKey, 'private-1', 'k')).toMatchObject({
    statusCode: 500,
    code: 'idempotency_record_unreadable',
  });
  expect(await account.charges()).toHaveLength(1);

  await using('', 'private-3');
  expect(await plainRows()).toHaveLength(2);
});
