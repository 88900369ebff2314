import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { readSettings } from '../../src/service/platform/settings.js';
import { onceover } from '../support/process.js';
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
