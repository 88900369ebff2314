import { BillingService } from '../../src/service/billing/billing.service.js';
import { send } from '../support/http.js';
import { eventually } from '../support/library-app.js';
import { order, useService } from './harness.js';

const world = useService();

afterEach(async () => expect(await world.problems()).toEqual([]));

test('a finished key replays on any instance, and nothing runs or is charged', async () => {
  const account = await world.account();
  const first = await account.verify('{"identifier":"again","products":["a"]}', 'k');
  const second = await account.other.verify('{ "products": ["a"], "identifier": "again" }', '"k"');
  expect(second.text).toBe(first.text.replace('"replayed":false', '"replayed":true'));
  expect(second.json.results[0].cached).toBe(false);
  expect(second.headers['idempotent-replayed']).toBe('true');
  expect(world.callsFor('again')).toHaveLength(1);
  expect(await account.charges()).toHaveLength(1);
});

test('two accounts may use one key', async () => {
  const [first, second] = [await world.account(), await world.account()];
  await first.verify(order('mine'), 'k');
  expect((await second.verify(order('yours'), 'k')).json).toMatchObject({
    replayed: false,
    identifier: 'yours',
  });
});

test('a running key is in progress, and another payload conflicts both then and later', async () => {
  const account = await world.account();
  const resume = world.pauseVendor();
  const first = account.verify(order('busy'), 'k');
  await eventually(() => world.callsFor('busy').length === 1);

  const waiting = await account.other.verify(order('busy'), 'k');
  expect(waiting.json).toMatchObject({ statusCode: 409, code: 'request_in_progress' });
  expect(waiting.headers['retry-after']).toBe('1');
  expect((await account.other.verify(order('else'), 'k')).json.code).toBe('idempotency_conflict');
  resume();
  await first;

  const conflict = await account.verify({ ...order('busy'), fresh: true }, 'k');
  expect(conflict.json).toMatchObject({ statusCode: 409, error: 'Conflict', code: 'idempotency_conflict' });
  expect(conflict.headers['x-should-retry']).toBe('false');
  expect((await account.other.verify(order('busy'), 'k')).json.replayed).toBe(true);
  expect((await account.verify(order('else'), 'its-own')).json.replayed).toBe(false);
  expect(await account.charges()).toHaveLength(2);
});

test('duplicates that race on two instances are checked and charged once', async () => {
  const account = await world.account();
  const answers = await Promise.all(
    Array.from({ length: 30 }, (_, index) =>
      (index % 2 ? account : account.other).verify(order('race'), 'k'),
    ),
  );
  const outcomes = answers.map(({ json }) => json.code ?? json.replayed);
  expect(outcomes.filter((outcome) => outcome !== true && outcome !== 'request_in_progress')).toEqual([
    false,
  ]);
  expect(world.callsFor('race')).toHaveLength(1);
  expect(await account.charges()).toHaveLength(1);
});

test('after a timeout, the work finishes and the retry is a replay', async () => {
  const account = await world.account();
  const resume = world.pauseVendor();
  const timeout = new AbortController();
  const lost = send(`${world.one.url}/v1/verifications`, {
    key: 'k',
    body: order('gone'),
    headers: { authorization: `Bearer ${account.apiKey}` },
    signal: timeout.signal,
  });
  await eventually(() => world.callsFor('gone').length === 1);
  timeout.abort();
  await expect(lost).rejects.toThrow('aborted');
  resume();
  await eventually(async () => (await account.charges()).length === 1);
  expect((await account.other.verify(order('gone'), 'k')).json).toMatchObject({
    replayed: true,
    charged: '0.01',
  });
  expect(world.callsFor('gone')).toHaveLength(1);
});

test('after a 500, the retry resumes from the saved answer and is charged once', async () => {
  const account = await world.account({ credit: '0.01', rateLimit: 1 });
  const failure = await world.whileLedgerRefuses(() => account.verify(order('half'), 'k'));
  expect(failure.json).toMatchObject({ statusCode: 500, code: 'idempotency_commit_failed' });
  expect(await account.charges()).toEqual([]);
  expect((await account.verify(order('else'), 'k')).json.code).toBe('idempotency_conflict');

  const { json } = await account.other.verify(order('half'), 'k');
  expect(json).toMatchObject({ replayed: false, charged: '0.01', results: [{ cached: false }] });
  expect(world.callsFor('half').map(({ key }) => key)).toEqual([`${json.id}:a`]);
  expect(await account.balance()).toMatchObject({ available: '0', held: '0' });
});

test('a hold that nobody comes back for frees itself', async () => {
  const account = await world.account({ credit: '1' });
  const hold = { accountId: account.id, executionId: 'abandoned', amount: 5n, ttlMs: 100, first: false };
  expect(await world.one.app.get(BillingService).hold(hold)).toBeUndefined();
  await eventually(async () => (await account.balance()).held === '0');
  expect((await account.balance()).available).toBe('1');
});
