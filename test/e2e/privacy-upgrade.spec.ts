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

let database, vendor, released, service, first, second;
/** The callers of one account, before and after the upgrade. */
let old, current;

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

  await released.stop();

  service = await startService(database, env({ shared_cache: true }));
  current = apiCaller(service.url, first.api_key);
  second = await service.createAccount();
}, 120_000);

afterAll(async () => {
  await Promise.all([released.stop(), vendor.close(), service?.close()]);
  await database.drop();
});
afterEach(async () => expect((await service.app.get(Auditor).audit()).problems).toEqual([]));

const ledgerKeys = async () =>
  (
    await database.query(
      "SELECT idempotency_key k FROM ledger WHERE kind='charge' ORDER BY account_id, number",
    )
  ).map(({ k }) => k && String(k));

test('migrating takes the keys of bulk out of the ledger, and their calls still replay', async () => {
  expect(await ledgerKeys()).toEqual(['before', 'before', null, 'bulk-order-7']);
  expect((await current.verify(order('row'), BULK_KEY)).json.replayed).toBe(true);
});

test('what the release cached still hits with shared_cache, without its receipt, and only then', async () => {
  const { results } = (await second.verify(order('before', 'a', 'b'))).json;
  expect(results.map(({ cached, details }) => [cached, details])).toEqual([
    [true, {}],
    [false, { consultation_number: 'R1' }],
  ]);
});

test("erase reaches the release's cache and ledger", async () => {
  const { stdout } = await onceover(['erase', 'before', '--json'], {
    DATABASE_URL: database.url,
    ENCRYPTION_KEYS,
  });
  expect(JSON.parse(stdout)).toMatchObject({ complete: true, cached_results: 3, keys: 2 });
  expect(await ledgerKeys()).not.toContain('before');
});
