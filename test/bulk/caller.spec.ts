import { Caller } from '../../src/cli/bulk/caller.js';
import { Pacer } from '../../src/cli/bulk/pacer.js';
import { OnceoverClient } from '../../src/client/index.js';
import { answer, refuse, startScriptedServer } from '../client/scripted-server.js';

const verified = (replayed) => answer(200, { replayed, charged: '0.01', results: [] });
const away = refuse(503, 'realtime_route_unavailable', { 'retry-after': '3600' });

let server;
afterEach(() => server.close());

async function start(steps, perSecond = 1000) {
  server = await startScriptedServer(steps);
  const caller = new Caller(new OnceoverClient({ url: server.url, apiKey: 'oo_key' }), new Pacer(perSecond));
  return { caller, call: () => caller.call({ identifier: 'a', products: ['p'] }, 'key', 10_000n) };
}

test.each([
  ['a revoked key', refuse(401, 'unauthorized')],
  ['a suspended account', refuse(403, 'account_suspended')],
  ['a service that stays away', away],
])('%s stops the job', async (_case, step) => {
  const { caller, call } = await start([step]);

  expect([await call(), await call()]).toMatchObject([{ status: 'pending' }, { status: 'pending' }]);
  expect(caller.stopped).toContain('Refused with');
  expect(server.calls).toHaveLength(1);
});

test('a row that fails while others are answered does not', async () => {
  let failing;
  const arrived = new Promise((resolve) => (failing = resolve));
  const { caller, call } = await start([failing, verified(false)]);
  const first = call();
  const res = await arrived;
  await call();
  away(res);

  expect(await first).toMatchObject({ status: 'pending' });
  expect([caller.stopped, caller.spent]).toEqual([undefined, 10_000n]);
});

test('new calls wait for the rate limit, and a stop ends the wait', async () => {
  const { caller, call } = await start([verified(false)], 0.01);
  await call();
  const waiting = call();
  await new Promise((resolve) => setTimeout(resolve, 100));
  caller.stop('Enough.');

  expect(await waiting).toMatchObject({ status: 'pending' });
  expect(server.calls).toHaveLength(1);
});

test('replays do not wait for it', async () => {
  const { caller, call } = await start([verified(true)], 0.01);
  await Promise.all(Array.from({ length: 20 }, call));

  expect([server.calls.length, caller.spent]).toEqual([20, 0n]);
});
