import { startDns } from '../support/dns.js';
import { apiCaller, httpProduct, productsFile, startService } from '../support/service.js';
import { order, useService } from './harness.js';

const world = useService((url) => [
  httpProduct('a', url),
  httpProduct('b', url),
  httpProduct('shared', url, { shared_cache: true }),
]);

const receipts = () => ({
  verdict: 'valid',
  details: { name: 'Acme', consultation_number: `R${world.vendor.calls.length}` },
});
const resultOf = async (caller, body) => (await caller.verify(body)).json.results[0];

beforeEach(() => void (world.vendor.respond = receipts));

test("an account learns nothing of another's look-up", async () => {
  const [first, second] = [await world.account(), await world.account()];
  const asked = await resultOf(first, order('own'));
  const other = await resultOf(second, order('own'));
  expect(other.cached).toBe(false);
  expect(other.details.consultation_number).not.toBe(asked.details.consultation_number);
  expect(await resultOf(first.other, order('own'))).toEqual({ ...asked, cached: true });
  expect(await resultOf(second.other, order('own'))).toEqual({ ...other, cached: true });
  expect(world.callsFor('own')).toHaveLength(2);
});

test('with shared_cache, every account gets the answer, and only the one that asked gets the receipt', async () => {
  const [first, second] = [await world.account(), await world.account()];
  const body = order('common', 'shared');
  const asked = await resultOf(first, body);
  expect(await resultOf(second, body)).toEqual({ ...asked, cached: true, details: { name: 'Acme' } });
  expect(await resultOf(first, body)).toEqual({ ...asked, cached: true });
  expect(world.callsFor('common')).toHaveLength(1);
});

test.each([
  ['a', false, 2],
  ['shared', false, 1],
  ['shared', true, 2],
])(
  'two accounts that ask for %s at once, with fresh %p, make %d vendor calls',
  async (product, fresh, calls) => {
    const accounts = [await world.account(), await world.account()];
    const body = { ...order(`together ${product} ${fresh}`, product), fresh };
    let resume;
    const resumed = new Promise((resolve) => (resume = resolve));
    world.vendor.respond = () => {
      const answer = receipts();
      return resumed.then(() => answer);
    };
    const started = world.checksStarted(2);
    const results = Promise.all(accounts.map((account) => resultOf(account, body)));
    await started;
    resume();
    const numbers = (await results).flatMap(({ details }) => details.consultation_number ?? []);
    expect([numbers.length, new Set(numbers).size]).toEqual([calls, calls]);
    expect(world.callsFor(body.identifier)).toHaveLength(calls);
  },
);

const ageCache = (ms) =>
  world.database.query(
    `UPDATE onceover_results SET value=CONCAT(X'00', JSON_SET(CONVERT(SUBSTRING(value,2) USING utf8mb4), '$.checked_at', ?))`,
    [new Date(Date.now() - ms).toISOString()],
  );

test('a lowered lifetime applies to what is already cached', async () => {
  const account = await world.account();
  const body = order('aging', 'a', 'b', 'shared');
  await account.verify(body);
  await ageCache(600_000);
  const { url } = world.vendor;
  const PRODUCTS_FILE = productsFile([
    httpProduct('a', url, { cache_ttl_s: 300 }),
    httpProduct('b', url, { cache_ttl_s: 1800, verdict_cache_ttl_s: { invalid: 1 } }),
    httpProduct('shared', url, { shared_cache: true, verdict_cache_ttl_s: { valid: 0 } }),
  ]);
  const lowered = await startService(world.database, { PRODUCTS_FILE });
  const { json } = await apiCaller(lowered.url, account.apiKey).verify(body).finally(lowered.close);
  expect(json.results.map(({ cached }) => cached)).toEqual([false, true, false]);
});

test('a lowered short lifetime applies to short answers, also to those that it did not shorten before', async () => {
  const account = await world.account();
  const dns = await startDns({ 'gone.example': 'NXDOMAIN', 'shop.example': { A: ['192.0.2.1'] } });
  async function cachedUnder(short_cache_ttl_s) {
    const routes = [{ vendor: 'email.domain' }];
    const product = {
      id: 'a',
      identifier: 'email',
      price: '1',
      cache_ttl_s: 1800,
      short_cache_ttl_s,
      routes,
    };
    const env = { PRODUCTS_FILE: productsFile([product]), DNS_SERVERS: dns.address };
    const service = await startService(world.database, env);
    const caller = apiCaller(service.url, account.apiKey);
    const results = ['ada@gone.example', 'ada@shop.example'].map((each) => resultOf(caller, order(each)));
    return (await Promise.all(results).finally(service.close)).map(({ cached }) => cached);
  }
  try {
    await cachedUnder(3600);
    await ageCache(600_000);
    expect(await cachedUnder(3600)).toEqual([true, true]);
    expect(await cachedUnder(300)).toEqual([false, true]);
  } finally {
    await dns.close();
  }
});
