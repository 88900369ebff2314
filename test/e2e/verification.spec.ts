import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from '../support/library-app.js';
import { refusingPort } from '../support/ports.js';
import { httpProduct } from '../support/service.js';
import { order, twoProducts, useService, VALID } from './harness.js';

const deadUrl = `http://127.0.0.1:${await refusingPort()}/check`;

const world = useService((url) => [
  ...twoProducts(url),
  httpProduct('uncached', url, { cache_ttl_s: 0 }, { timeout_ms: 30_000 }),
  httpProduct('by-verdict', url, { verdict_cache_ttl_s: { invalid: 7200, risky: 0 } }),
  httpProduct('slow', url, {}, { timeout_ms: 1500 }),
  httpProduct('fragile', url, {}, { breaker_failures: 1, breaker_cooldown_ms: 600_000 }),
  httpProduct('dead', deadUrl),
]);

afterEach(async () => expect(await world.problems()).toEqual([]));

describe('a call', () => {
  test('is checked, charged and answered in the order asked', async () => {
    const account = await world.account({ credit: '1' });
    world.vendor.respond = ({ product }) => ({
      verdict: product === 'a' ? 'risky' : 'invalid',
      details: { product },
    });
    const { status, json, headers } = await account.verify(order(' first ', 'b', 'a'));

    const result = (product, verdict, charged) => ({
      product,
      verdict,
      charged,
      status: 'settled',
      cached: false,
      checked_at: expect.any(String),
      details: { product },
    });
    expect(status).toBe(200);
    expect(headers['idempotent-replayed']).toBeUndefined();
    expect(json).toEqual({
      id: expect.any(String),
      replayed: false,
      identifier: 'first',
      charged: '0.035',
      currency: 'USD',
      results: [result('b', 'invalid', '0.025'), result('a', 'risky', '0.01')],
    });
    expect(await account.balance()).toMatchObject({ available: '0.965', held: '0', currency: 'USD' });
  });

  test('has its products checked side by side, with the most that it can cost held first', async () => {
    const account = await world.account({ credit: '1' });
    const resume = world.pauseVendor();
    const answer = account.verify(order('side', 'a', 'b'));
    await eventually(() => world.callsFor('side').length === 2);
    expect(await account.balance()).toMatchObject({ available: '0.965', held: '0.035' });
    expect(await account.charges()).toEqual([]);
    resume();
    expect((await answer).json.charged).toBe('0.035');
  });

  test.each([
    ['unknown', () => ({ verdict: 'unknown' })],
    ['failed', (_, res) => res.writeHead(500).end()],
  ])('pays nothing for a result that is %s, which replays but is not cached', async (status, respond) => {
    const account = await world.account({ credit: '1' });
    world.vendor.respond = (call, res) => (call.product === 'b' ? respond(call, res) : VALID(call, res));
    const { json } = await account.verify(order(status, 'a', 'b'), 'k');
    expect(json.results[1]).toMatchObject({ status, verdict: null, charged: '0', cached: false });
    expect(await account.balance()).toMatchObject({ available: '0.99', held: '0' });

    world.vendor.respond = VALID;
    expect((await account.other.verify(order(status, 'a', 'b'), 'k')).json).toEqual({
      ...json,
      replayed: true,
    });
    expect(world.callsFor(status)).toHaveLength(2);
    expect((await account.verify(order(status, 'a', 'b'))).json.results).toMatchObject([
      { cached: true },
      { cached: false, status: 'settled' },
    ]);
    expect(world.callsFor(status)).toHaveLength(3);
  });

  test('is a 200 with `failed` once a vendor may have been reached', async () => {
    const account = await world.account();
    expect((await account.verify(order('part', 'a', 'dead'))).json).toMatchObject({
      charged: '0.01',
      results: [{ status: 'settled' }, { status: 'failed' }],
    });
    const resume = world.pauseVendor();
    expect((await account.verify(order('late', 'slow'))).json).toMatchObject({
      charged: '0',
      results: [{ status: 'failed' }],
    });
    resume();
  });

  test('shares one vendor call with others of its account and identifier, and each is billed', async () => {
    const account = await world.account();
    const resume = world.pauseVendor();
    const started = world.checksStarted(3);
    const answers = Promise.all([1, 2, 3].map(() => account.verify(order('shared', 'uncached'))));
    await started;
    expect((await account.balance()).held).toBe('0.03');
    resume();
    for (const { json } of await answers)
      expect(json.results).toMatchObject([{ cached: false, charged: '0.01' }]);
    expect(world.callsFor('shared')).toHaveLength(1);
    expect(await account.charges()).toHaveLength(3);
  });
});

describe('the cache', () => {
  const secondsLeft = async (product: string) =>
    (
      await world.database.query(
        'SELECT TIMESTAMPDIFF(SECOND,UTC_TIMESTAMP(),expires_at) s FROM onceover_results WHERE product LIKE ? ORDER BY s',
        [`${product} %`],
      )
    ).map(({ s }) => Math.round(Number(s) / 600) * 600);

  test('serves every instance, at the full price', async () => {
    const account = await world.account();
    const [asked] = (await account.verify(order('hit'))).json.results;
    const { json } = await account.other.verify(order(' hit'));
    expect(json).toMatchObject({ replayed: false, charged: '0.01', results: [{ ...asked, cached: true }] });
    expect(world.callsFor('hit')).toHaveLength(1);
    expect((await account.charges())[1]).toEqual({ product: 'a', amount: -10_000, cached: 1 });
    expect((await account.verify(order('hit', 'b'))).json.results[0].cached).toBe(false);
  });

  test('is bypassed by `fresh`, whose answer replaces the old one', async () => {
    const account = await world.account();
    await account.verify(order('stale'));
    world.vendor.respond = () => ({ verdict: 'invalid' });
    expect((await account.verify({ ...order('stale'), fresh: true })).json.results).toMatchObject([
      { verdict: 'invalid', cached: false },
    ]);
    expect((await account.verify(order('stale'))).json.results).toMatchObject([
      { verdict: 'invalid', cached: true },
    ]);
  });

  test('keeps a result as long as its product and verdict say, and is swept', async () => {
    const account = await world.account();
    world.vendor.respond = ({ identifier }) => ({ verdict: identifier });
    for (const verdict of ['valid', 'invalid', 'risky'])
      await account.verify(order(verdict, 'by-verdict', 'uncached'));
    expect(await secondsLeft('by-verdict')).toEqual([3600, 7200]);
    expect(await secondsLeft('uncached')).toEqual([]);

    await world.database.query(
      "UPDATE onceover_results SET expires_at='2020-01-01' WHERE product LIKE 'by-verdict %'",
    );
    expect((await account.verify(order('valid', 'by-verdict'))).json.results[0].cached).toBe(false);
    await eventually(async () => (await secondsLeft('by-verdict')).length === 1);
  });
});

describe('a refusal', () => {
  test('503: comes before any vendor is asked, while cached results and replays are still served', async () => {
    const account = await world.account({ credit: '1' });
    await account.verify(order('known', 'fragile'), 'before');
    world.vendor.respond = (_, res) => res.writeHead(500).end();
    await account.verify(order('trips', 'fragile'));
    world.vendor.respond = VALID;

    const refused = await account.verify(order('new', 'a', 'fragile'), 'k');
    expect(refused.json).toMatchObject({ statusCode: 503, code: 'realtime_route_unavailable' });
    expect(refused.headers['retry-after']).toBe('1');
    expect(world.callsFor('new')).toEqual([]);
    expect(await account.balance()).toMatchObject({ available: '0.99', held: '0' });

    expect((await account.verify(order('known', 'fragile'), 'before')).json.replayed).toBe(true);
    expect((await account.verify(order('known', 'fragile'))).json.results[0].cached).toBe(true);
    expect((await account.verify({ ...order('known', 'fragile'), fresh: true })).status).toBe(503);
    expect((await account.other.verify(order('new', 'a', 'fragile'), 'k')).json).toMatchObject({
      replayed: false,
      charged: '0.02',
    });
  });

  test('503: a refused connection frees the key and the hold', async () => {
    const account = await world.account({ credit: '1' });
    expect((await account.verify(order('x', 'dead'))).json.code).toBe('realtime_route_unavailable');
    expect(await account.keys()).toBe(0);
    expect(await account.balance()).toMatchObject({ available: '1', held: '0' });
  });

  test('402: sends nothing, leaves the key free, and never stands in the way of a replay', async () => {
    const account = await world.account({ credit: '0.034999' });
    const refused = await account.verify(order('poor', 'a', 'b'), 'k');
    expect(refused.json).toMatchObject({
      statusCode: 402,
      code: 'insufficient_funds',
      message: expect.stringContaining('0.035'),
    });
    expect(refused.headers['x-should-retry']).toBe('false');
    expect(world.callsFor('poor')).toEqual([]);

    await world.one.topUp(account.id, '0.000001');
    expect((await account.verify(order('poor', 'a', 'b'), 'k')).json.replayed).toBe(false);
    expect((await account.balance()).available).toBe('0');
    expect((await account.other.verify(order('poor', 'a', 'b'), 'k')).json.replayed).toBe(true);
  });

  test('402: holds never overdraw an account, whichever instance takes the calls', async () => {
    const account = await world.account({ credit: '0.105' });
    const resume = world.pauseVendor();
    let refusals = 0;
    const answers = Array.from({ length: 60 }, async (_, index) => {
      const { status } = await (index % 2 ? account : account.other).verify(order(`race-${index}`));
      if (status === 402) refusals++;
      return status;
    });
    await eventually(() => refusals === 50);
    expect(await account.balance()).toMatchObject({ available: '0.005', held: '0.1' });
    resume();
    expect((await Promise.all(answers)).filter((status) => status === 200)).toHaveLength(10);
    expect(world.vendor.calls.filter(({ identifier }) => identifier.startsWith('race-'))).toHaveLength(10);
    expect(await account.balance()).toMatchObject({ available: '0.005', held: '0' });
  });

  test('429: the limit is shared by instances, spares replays and other accounts, and passes', async () => {
    const [account, neighbour] = [await world.account({ rateLimit: 3 }), await world.account()];
    const call = (index: number) =>
      (index % 2 ? account : account.other).verify(order(`rate-${index}`), `k${index}`);
    const start = Date.now();
    const answers = await Promise.all(Array.from({ length: 40 }, (_, index) => call(index)));
    const admitted = answers.filter(({ status }) => status === 200).length;
    expect(admitted).toBeGreaterThanOrEqual(3);
    expect(admitted).toBeLessThanOrEqual(3 + (3 * (Date.now() - start)) / 1000);
    expect(await account.keys()).toBe(admitted);
    expect(world.vendor.calls.filter(({ identifier }) => identifier.startsWith('rate-'))).toHaveLength(
      admitted,
    );

    const served = answers.findIndex(({ status }) => status === 200);
    for (let i = 0; i < 10; i++) expect((await call(served)).json.replayed).toBe(true);
    expect((await neighbour.verify(order('x'))).status).toBe(200);

    const limited = answers.findIndex(({ status }) => status === 429);
    expect(answers[limited].json.code).toBe('realtime_rate_limited');
    await sleep(1000 * Number(answers[limited].headers['retry-after']));
    expect((await call(limited)).json).toMatchObject({ replayed: false, charged: '0.01' });
  });
});
