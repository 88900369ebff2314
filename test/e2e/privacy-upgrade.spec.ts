import { randomBytes } from 'node:crypto';
import { deriveKey } from '../../src/client/index.js';
import { Auditor } from '../../src/service/admin/audit/auditor.js';
import { createDatabase } from '../support/mysql.js';
import { onceover } from '../support/process.js';
import { startReleased } from '../support/released.js';
import { apiCaller, httpProduct, productsFile, startService } from '../support/service.js';
import { startVendor } from '../support/vendor.js';
import { order } from './harness.js';

const BULK_KEY = `bulk-${deriveKey('row')}`;
const ENCRYPTION_KEYS = randomBytes(32).toString('hex');

let database, vendor, released, first, second;
/** The callers of one account at each step of a rolling deploy. */
let old, compatible, keyed;
const services = [];

beforeAll(async () => {
  database = await createDatabase();
  vendor = await startVendor(() => ({ verdict: 'valid', details: { consultation_number: 'R1' } }));
  const env = (shared) => ({
    DATABASE_URL: database.url,
    PORT: '0',
    ENCRYPTION_KEYS,
    PRODUCTS_FILE: productsFile([httpProduct('a', vendor.url, shared), httpProduct('b', vendor.url)]),
  });
  const { stdout } = await startReleased(['account', 'create', 'first', '--credit', '9', '--json'], env({}))
    .exited;
  first = JSON.parse(stdout);
  released = startReleased(['serve'], env({}));
  const [url] = await released.waitFor(/http:\/\/127\.0\.0\.1:\d+/);
  old = apiCaller(url, first.api_key);
  await old.verify(order('before', 'a', 'b'), 'before');
  await old.verify(order('row'), BULK_KEY);
  await old.verify(order('row'), 'bulk-order-7');

  for (const ENCRYPTION_KEYED_HASHES of ['false', 'true'])
    services.push(await startService(database, { ...env({ shared_cache: true }), ENCRYPTION_KEYED_HASHES }));
  [compatible, keyed] = services.map((service) => apiCaller(service.url, first.api_key));
  second = await services[1].createAccount();
}, 120_000);

afterAll(async () => {
  await Promise.all([released.stop(), vendor.close(), ...services.map((service) => service.close())]);
  await database.drop();
});
afterEach(async () => expect((await services[1].app.get(Auditor).audit()).problems).toEqual([]));

const ledgerKeys = async () =>
  (
    await database.query(
      "SELECT idempotency_key k FROM ledger WHERE kind='charge' ORDER BY account_id, number",
    )
  ).map(({ k }) => k && String(k));

test('migrating takes the keys of bulk out of the ledger, and their calls still replay', async () => {
  expect(await ledgerKeys()).toEqual(['before', 'before', null, 'bulk-order-7']);
  expect((await keyed.verify(order('row'), BULK_KEY)).json.replayed).toBe(true);
});

test('what the release cached still hits with shared_cache, without its receipt, and only then', async () => {
  const { results } = (await second.verify(order('before', 'a', 'b'))).json;
  expect(results.map(({ cached, details }) => [cached, details])).toEqual([
    [true, {}],
    [false, { consultation_number: 'R1' }],
  ]);
});

test('at each step of the deploy, instances that run together replay each other', async () => {
  const pairs = [
    [old, compatible],
    [compatible, old],
    [compatible, keyed],
    [keyed, compatible],
    [old, keyed],
  ];
  for (const [index, [writer, reader]] of pairs.entries()) {
    const [body, key] = [order(`step ${index}`), `step-${index}`];
    const { json } = await writer.verify(body, key);
    expect((await reader.verify(body, key)).json).toEqual({ ...json, replayed: true });
    expect((await reader.verify(order('other'), key)).json.code).toBe('idempotency_conflict');
    expect((await reader.verify(body)).json.results[0].cached).toBe(true);
  }
});

test("erase reaches the release's cache and ledger, also what it wrote after the migration", async () => {
  const late = `bulk-${deriveKey('late')}`;
  await old.verify(order('late'), late);
  const { stdout } = await onceover(['erase', 'before', '--json'], {
    DATABASE_URL: database.url,
    ENCRYPTION_KEYS,
  });
  expect(JSON.parse(stdout)).toMatchObject({ complete: true, cached_results: 3, keys: 2 });
  expect((await ledgerKeys()).filter((key) => key === late || key === 'before')).toEqual([]);
});
