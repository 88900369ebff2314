import { jest } from '@jest/globals';
import { Session } from '../../src/shared/mysql/session.js';
import { eventually } from '../support/library-app.js';
import { refusingPort } from '../support/ports.js';
import { COMMAND, startServer } from '../support/process.js';
import { apiCaller, httpProduct } from '../support/service.js';
import { ADMIN_TOKEN, adminCaller, thisMonth } from './admin-caller.js';
import { order, twoProducts, useService, VALID } from './harness.js';

const stoppedUrl = `http://127.0.0.1:${await refusingPort()}/check`;

const world = useService(
  (url) => {
    const route = (to: string) => ({ vendor: 'http', url: to, breaker_failures: 1000 });
    return [
      ...twoProducts(url),
      httpProduct('fallback', url, { routes: [route(stoppedUrl), route(url), route(url)] }),
      httpProduct('local', url, { identifier: 'phone', routes: [{ vendor: 'phone.format' }] }),
    ];
  },
  { ADMIN_TOKEN },
);

afterEach(async () => expect(await world.problems()).toEqual([]));

const report = (query = '') => adminCaller(world.two).get(`/vendor-calls?month=${thisMonth()}${query}`);

/** By product and outcome. */
async function countsOf({ id }: { id: number }) {
  const counts = {};
  for (const { account, product, outcome, calls } of (await report()).json.rows) {
    if (account === String(id))
      counts[`${product} ${outcome}`] = (counts[`${product} ${outcome}`] ?? 0) + calls;
  }
  return counts;
}

test('the count is what the vendor received, whatever became of each call', async () => {
  const account = await world.account();
  let refusals = 0;
  world.vendor.respond = (call, res) => {
    if (call.identifier.startsWith('vague')) return { verdict: 'unknown' };
    if (call.identifier === 'broken') return res.writeHead(500).end();
    if (call.identifier === 'busy' || (call.product === 'fallback' && refusals++ === 0))
      return res.writeHead(429).end();
    return VALID(call, res);
  };
  await Promise.all(
    Array.from({ length: 40 }, (_, n) => (n % 2 ? account : account.other).verify(order(`vague ${n}`))),
  );
  for (const key of ['once', 'once', 'from the cache']) await account.verify(order('fine', 'a', 'b'), key);
  await account.verify(order('broken'));
  expect((await account.verify(order('busy'))).status).toBe(503);
  await account.verify(order('third route', 'fallback'));
  expect((await account.verify(order('+14155552671', 'local'))).status).toBe(200);

  expect(await countsOf(account)).toEqual({
    'a unknown': 40,
    'a settled': 1,
    'b settled': 1,
    'a failed': 1,
    'a refused': 1,
    'fallback refused': 1,
    'fallback settled': 1,
  });
  expect(world.vendor.calls).toHaveLength(46);
  expect((await report('&format=csv')).text).toMatch(
    /^day,vendor,product,account,outcome,calls\r\n\d{4}-\d\d-\d\d,http,a,1,failed,1\r\n/,
  );
  expect((await adminCaller(world.one).get('/vendor-calls?month=2020-01')).json.rows).toEqual([]);
});

test('the count travels with the charge, in the same round trip', async () => {
  const account = await world.account();
  const sending = jest.spyOn(Session.prototype, 'rowsOfEach');
  await account.verify(order('counted'));
  const trips = sending.mock.calls.map(([statements]) => statements.map(({ text }) => text).join());
  sending.mockRestore();
  expect(trips.filter((text) => text.includes('daily_vendor_calls'))).toEqual([
    expect.stringContaining('INSERT INTO ledger'),
  ]);
});

test('a call that ten results share counts once', async () => {
  const account = await world.account();
  const resume = world.pauseVendor();
  const calls = Array.from({ length: 10 }, () => account.verify(order('shared')));
  await eventually(async () => (await account.balance()).held === '0.1');
  resume();
  await Promise.all(calls);
  expect(await account.charges()).toHaveLength(10);
  expect(await countsOf(account)).toEqual({ 'a settled': world.callsFor('shared').length });
  expect(world.callsFor('shared').length).toBeLessThan(10);
});

test('after a crash, the calls that were under way are in doubt once, whether they are retried or left', async () => {
  const account = await world.account();
  const server = await startServer(COMMAND, ['serve'], {
    ...world.env,
    IDEMPOTENCY_LEASE_MS: '1000',
  });
  const resume = world.pauseVendor();
  try {
    for (const key of ['retried', 'left'])
      apiCaller(server.url, account.apiKey)
        .verify(order(key), key)
        .catch(() => undefined);
    await eventually(async () => world.callsFor('retried').length + world.callsFor('left').length === 2);
  } finally {
    await server.stop('SIGKILL');
    resume();
  }
  expect(await countsOf(account)).toEqual({ 'a in_doubt': 2 });

  await eventually(async () => (await account.verify(order('retried'), 'retried')).status === 200);
  await world.database.query("UPDATE holds SET expires_at='2020-01-01'");
  await eventually(async () => (await account.balance()).held === '0');
  expect(await countsOf(account)).toEqual({ 'a in_doubt': 2, 'a settled': 1 });
  expect(world.callsFor('retried')).toHaveLength(2);
});
