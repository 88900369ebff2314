import { jest } from '@jest/globals';
import { Caller } from '../../src/cli/bulk/caller.js';
import { Pacer } from '../../src/cli/bulk/pacer.js';
import { Spending } from '../../src/cli/bulk/spending.js';
import { OnceoverClient } from '../../src/client/index.js';
import { answer, cut, refuse, startScriptedServer } from '../client/scripted-server.js';
import { gate } from '../faults/wait.js';

const verified = (replayed, id = 'id') => answer(200, { id, replayed, charged: '0.01', results: [] });
const ledger = (...ids) =>
  answer(200, {
    entries: ids.map((id, index) => ({ number: index + 1, kind: 'charge', verification_id: id })).reverse(),
    next_cursor: null,
  });
const busy = refuse(503, 'realtime_route_unavailable');
const running = refuse(409, 'request_in_progress');
const away = refuse(503, 'realtime_route_unavailable', { 'retry-after': '3600' });

let server;
afterEach(() => {
  jest.restoreAllMocks();
  return server.close();
});

async function start(steps, perSecond = 1000, limits = {}) {
  server = await startScriptedServer([ledger('old'), ...steps]);
  const client = new OnceoverClient({ url: server.url, apiKey: 'oo_key', ...limits });
  const spending = await Spending.start(client);
  server.calls.length = 0;
  const caller = new Caller(client, new Pacer(perSecond), spending);
  return { caller, spending, call: () => caller.call({ identifier: 'a', products: ['p'] }, 'key', 10_000n) };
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

test('a service that charges more than it was allowed to stops the job', async () => {
  const { caller, spending, call } = await start([
    answer(200, { id: 'id', replayed: false, charged: '0.02', results: [] }),
  ]);

  expect([await call(), await call()]).toMatchObject([{ resent: false }, { status: 'pending' }]);
  expect(caller.stopped).toMatch(/price has risen.*0\.02/);
  expect([server.calls.length, (await spending.total()).spent]).toEqual([1, 20_000n]);
});

test('a row that fails while others are answered does not', async () => {
  let failing;
  const arrived = new Promise((resolve) => (failing = resolve));
  const { caller, spending, call } = await start([failing, verified(false)]);
  const first = call();
  const res = await arrived;
  await call();
  away(res);

  expect(await first).toMatchObject({ status: 'pending' });
  expect([caller.stopped, (await spending.total()).spent]).toEqual([undefined, 10_000n]);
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
  const { spending, call } = await start([verified(true)], 0.01);
  await Promise.all(Array.from({ length: 20 }, call));

  expect([server.calls.length, (await spending.total()).spent]).toEqual([20, 0n]);
});

/** A client whose deadline has passed after every attempt, as it has by default after a minute. */
function giveUpAtOnce() {
  const now = performance.now.bind(performance);
  let skipped = 0;
  jest.spyOn(performance, 'now').mockImplementation(() => now() + skipped);
  return (step) => (res) => {
    skipped += 60_000;
    step(res);
  };
}

test('a call that is still running is waited for past the deadline of the client', async () => {
  const late = giveUpAtOnce();
  const { call } = await start([late(running), late(running), verified(false)]);

  expect(await call()).toMatchObject({ verification: { charged: '0.01' }, resent: true });
});

test('a busy vendor is waited for while it answers other calls, and no longer', async () => {
  const late = giveUpAtOnce();
  const [first, second] = [gate(), gate()];
  const steps = [first.open, verified(false), second.open, verified(false), late(busy)];
  const { caller, call } = await start(steps);
  const waiting = call();
  for (const { opened } of [first, second]) {
    const res = await opened;
    await call();
    late(busy)(res);
  }

  expect(await waiting).toMatchObject({ status: 'pending' });
  expect([server.calls.length, caller.stopped]).toEqual([5, undefined]);
  await call();
  expect(caller.stopped).toContain('realtime_route_unavailable');
});

test.each([
  ['this call', 'new', 10_000n],
  ['an earlier run', 'old', 0n],
])('a replay after a lost answer is counted as the ledger has it, when %s paid', async (_who, id, spent) => {
  const { spending, call } = await start([cut, verified(true, id), ledger('old', 'other', 'new')]);
  await call();

  expect(await spending.total()).toEqual({ spent, unconfirmed: 0n });
});

test("a duplicate's replay after a lost answer is not counted a second time", async () => {
  const { spending, call } = await start([verified(false), cut, verified(true), ledger('old', 'id')]);
  await call();
  await call();

  expect(await spending.total()).toEqual({ spent: 10_000n, unconfirmed: 0n });
});

test.each([
  ['the answer never comes', [cut, away]],
  ['the ledger cannot be read', [cut, verified(true), away]],
])('a charge is unconfirmed when %s', async (_case, steps) => {
  const { spending, call } = await start(steps);
  await call();

  expect(await spending.total()).toEqual({ spent: 0n, unconfirmed: 10_000n });
});
