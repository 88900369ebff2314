import { MysqlProxy } from '../faults/proxy.js';
import { send } from '../support/http.js';
import { eventually } from '../support/library-app.js';
import { COMMAND, startServer } from '../support/process.js';
import { apiCaller, httpProduct, startService } from '../support/service.js';
import { order, twoProducts, useService } from './harness.js';

const TOKEN = 'operator-token-of-the-test';

const world = useService(
  (url) => [
    ...twoProducts(url),
    httpProduct('fragile', url, {}, { breaker_failures: 1, breaker_cooldown_ms: 600_000 }),
  ],
  { OPERATOR_TOKEN: TOKEN },
);

describe('metrics', () => {
  test('count outcomes, replays, cache hits, vendor calls, breakers and batches', async () => {
    const account = await world.account();
    for (const key of ['k1', 'k1', 'k1', 'k2']) await account.verify(order('secret-identifier'), key);
    await account.verify(order('other'), 'k1');
    await account.get('/secret-path');
    world.vendor.respond = (_, res) => res.writeHead(500).end();
    await account.verify(order('x', 'fragile'));
    await account.verify(order('x', 'fragile'));

    const scrape = () => apiCaller(world.one.url, TOKEN).get('/metrics');
    await scrape();
    const { text, headers } = await scrape();
    expect(headers['content-type']).toMatch(/^text\/plain; version=0.0.4/);
    expect(text.split('\n')).toEqual(
      expect.arrayContaining(
        [
          'http_responses_total{route="/v1/verifications",status="200",code=""} 5',
          'http_responses_total{route="/v1/verifications",status="409",code="idempotency_conflict"} 1',
          'http_responses_total{route="/v1/verifications",status="503",code="realtime_route_unavailable"} 1',
          'http_responses_total{route="unknown",status="404",code="not_found"} 1',
          'http_request_duration_seconds_count{route="/v1/verifications"} 7',
          'key_events_total{event="executed"} 3',
          'key_events_total{event="replayed"} 2',
          'results_total{product="a",status="settled"} 2',
          'results_total{product="fragile",status="failed"} 1',
          'cache_hits_total{product="a"} 1',
          'vendor_duration_seconds_count{product="a",vendor="http"} 1',
          'vendor_calls_total{product="a",vendor="http",route="0",status="settled"} 1',
          'vendor_breaker{product="fragile",vendor="http",route="0",state="open"} 1',
          'batch_size_count{batch="hold"} 2',
        ].map((line) => `onceover_${line}`),
      ),
    );
    expect(text).not.toContain('secret');
  });

  test('have the code of a refusal that came from the commit', async () => {
    const account = await world.account({ credit: '0.01' });
    for (const status of [200, 402]) expect((await account.verify(order('hit'))).status).toBe(status);
    const { text } = await apiCaller(world.one.url, TOKEN).get('/metrics');
    expect(text).toContain('status="402",code="insufficient_funds"} 1');
    await world.one.topUp(account.id, '100');
  });

  test('give the days left of each account that is low, until it is topped up', async () => {
    const [low, rich] = [
      await world.account({ name: 'a "thin" one', credit: '0.03' }),
      await world.account(),
    ];
    for (const account of [low, rich]) await account.verify(order('x'));
    const series = async () =>
      (await apiCaller(world.two.url, TOKEN).get('/metrics')).text.match(/^onceover_account_days_left.*/gm);
    expect(await series()).toEqual([
      `onceover_account_days_left{account="${low.id}",name="a \\"thin\\" one"} 2`,
    ]);
    await world.one.topUp(low.id, '1');
    expect(await series()).toBeNull();
  });

  test('count the keys that need a person, and leave them out while MySQL is away', async () => {
    const proxy = await MysqlProxy.start({ path: world.database.options.socketPath! });
    const service = await startService({ url: proxy.url(world.database.name) }, { OPERATOR_TOKEN: TOKEN });
    const scrape = async () => {
      const { status, text } = await apiCaller(service.url, TOKEN).get('/metrics');
      expect([status, text]).toEqual([200, expect.stringContaining('onceover_key_events_total{')]);
      return text;
    };
    const account = await world.account();
    await world.whileLedgerRefuses(() => account.verify(order('left')));
    await world.database.query(
      'UPDATE onceover_keys SET created_at=created_at - INTERVAL 1 HOUR, lease_until=created_at WHERE scope=?',
      [String(account.id)],
    );
    const counted = () =>
      eventually(async () => (await scrape()).includes('onceover_keys{state="abandoned"} 1'));
    await counted();
    expect(await scrape()).toMatch(/^onceover_oldest_key_age_seconds\{state="abandoned"\} 36\d\d/m);
    for (const fault of ['stall', 'refuse'] as const) {
      proxy[fault]();
      expect(await scrape()).not.toContain('onceover_keys{');
      proxy.heal();
      await counted();
    }
    await service.close();
    await proxy.close();
  });

  test('are closed to callers, and off without a token', async () => {
    const account = await world.account();
    expect((await account.get('/metrics')).status).toBe(401);
    expect((await send(`${world.one.url}/metrics`, { method: 'GET' })).status).toBe(401);
    expect((await apiCaller(world.one.url, TOKEN).get('/v1/balance')).status).toBe(401);
    const closed = await startService(world.database);
    expect((await apiCaller(closed.url, TOKEN).get('/metrics')).status).toBe(404);
    await closed.close();
  });
});

test('an instance is not ready from the start of its shutdown, while it finishes its calls', async () => {
  const service = await startService(world.database, world.env);
  const statusOf = async (check: string) => (await apiCaller(service.url, '').get(`/health/${check}`)).status;
  const resume = world.pauseVendor();
  const answer = (await service.createAccount()).verify(order('draining'));
  await eventually(() => world.callsFor('draining').length > 0);
  expect(await statusOf('ready')).toBe(200);
  const closing = service.close();
  expect([await statusOf('ready'), await statusOf('live')]).toEqual([503, 200]);
  resume();
  expect((await answer).status).toBe(200);
  await closing;
});

describe('request ids', () => {
  test('are new for each response, a replay included', async () => {
    const account = await world.account();
    const answers = [await account.verify(order('x'), 'k'), await account.verify(order('x'), 'k')];
    const [first, second] = answers.map(({ headers }) => headers['x-request-id']);
    expect([first, second]).toEqual([
      expect.stringMatching(/^[\w-]{36}$/),
      expect.stringMatching(/^[\w-]{36}$/),
    ]);
    expect(second).not.toBe(first);
  });

  test("are the caller's own only if that is harmless", async () => {
    const account = await world.account();
    const answerTo = async (id: string) =>
      (await account.get('/v1/balance', { 'x-request-id': id })).headers['x-request-id'];
    expect(await answerTo('req_1.a-B')).toBe('req_1.a-B');
    for (const id of ['a b', '"<x>', 'a'.repeat(65), 'ann@example.com', '14155552671', account.apiKey]) {
      expect(await answerTo(id)).toMatch(/^[\w-]{36}$/);
    }
  });
});

describe('logs', () => {
  async function logOfSomeCalls(env: object) {
    const server = await startServer(COMMAND, ['serve'], { ...world.env, ...env });
    try {
      const { id, apiKey } = await world.account();
      const caller = apiCaller(server.url, apiKey);
      const answers = {
        paid: await caller.verify(order('secret-identifier'), 'secret-key'),
        malformed: await caller.verify('{"identifier": secret-identifier}'),
        lost: await caller.get('/secret-path?secret-query'),
        uncommitted: await world.whileLedgerRefuses(() => caller.verify(order('secret-identifier'))),
        broken: await world.database
          .query('RENAME TABLE daily_usage TO away')
          .then(() => caller.get('/v1/usage'))
          .finally(() => world.database.query('RENAME TABLE away TO daily_usage')),
      };
      await apiCaller(server.url, TOKEN).get('/metrics');
      await eventually(() => server.output.stdout.includes('internal_error'));
      const { stdout, stderr, code } = await server.stop();
      expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
      for (const secret of ['secret-', apiKey, TOKEN, world.database.url])
        expect(stdout).not.toContain(secret);
      const lines = stdout
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line));
      const linesOf = (name: keyof typeof answers) =>
        lines.filter((line) => line.request_id === answers[name].headers['x-request-id']);
      return { id, linesOf };
    } finally {
      await server.stop();
    }
  }

  test('are JSON lines of refusals and failures, each under its request id, with no secret', async () => {
    const { id, linesOf } = await logOfSomeCalls({});
    expect(linesOf('paid')).toEqual([]);
    expect(linesOf('malformed')).toMatchObject([{ level: 'info', status: 400, code: 'invalid_request' }]);
    expect(linesOf('lost')).toMatchObject([{ route: 'unknown', status: 404 }]);
    expect(linesOf('uncommitted')).toMatchObject([{ level: 'warn', status: 500, account: id }]);
    expect(linesOf('broken')).toMatchObject([
      { level: 'error', message: expect.stringContaining('ER_NO_SUCH_TABLE') },
      { level: 'warn', route: '/v1/usage', status: 500 },
    ]);
  });

  test('say only where the service listens when silent', async () => {
    const server = await startServer(COMMAND, ['serve'], { ...world.env, LOG_LEVEL: 'silent' });
    await apiCaller(server.url, 'wrong').get('/v1/balance');
    expect(JSON.parse((await server.stop()).stdout)).toMatchObject({
      message: `Listening on ${server.url}`,
      docs: `${server.url}/docs`,
    });
  });

  test('have every call at the debug level, still with no secret', async () => {
    const { id, linesOf } = await logOfSomeCalls({ LOG_LEVEL: 'debug' });
    expect(linesOf('paid')).toMatchObject([
      { method: 'POST', route: '/v1/verifications', status: 200, account: id },
    ]);
  });
});
