import { getEventListeners } from 'node:events';
import { inspect } from 'node:util';
import { jest } from '@jest/globals';
import { poolFetch } from '../../src/cli/bulk/pool-fetch.js';
import { IdempotentClient, OnceoverClient, OnceoverError } from '../../src/client/index.js';
import { refusingPort } from '../support/ports.js';
import { answer, cut, hang, refuse, startScriptedServer } from './scripted-server.js';

const ok = answer(201, { id: 7 });
const REPLAYED = { 'idempotent-replayed': 'true' };
const FINAL = { 'x-should-retry': 'false' };
const RUNNING = { 'idempotency-error': 'request_in_progress' };

const refusingUrl = `http://127.0.0.1:${await refusingPort()}`;
let server;
afterEach(() => {
  jest.restoreAllMocks();
  return server?.close();
});

/** Moves the client's clock past its default deadline. */
function passDeadline() {
  jest.spyOn(performance, 'now').mockReturnValue(performance.now() + 60_000);
}

describe.each([
  ['the global fetch', () => undefined],
  ['the lean fetch', poolFetch],
])('with %s', (_name, makeFetch) => {
  async function post(steps, options = {}) {
    server = await startScriptedServer(steps);
    const client = new IdempotentClient({ url: server.url, fetch: makeFetch(server.url) });
    return client.request('POST', '/orders', { json: { amount: 5 }, ...options }).catch((error) => error);
  }

  test.each([
    ['a cut connection', cut],
    ['half an answer', (res) => res.writeHead(200, { 'content-length': 99 }).write('{', () => res.destroy())],
    ['408', answer(408)],
    ['500', answer(500)],
    ["a proxy's 502", (res) => res.writeHead(502, { 'content-type': 'text/html' }).end('<h1>Bad gateway')],
    ['409 in progress', refuse(409, 'request_in_progress')],
    ['409 in progress, with no code in its body', answer(409, { error: 'Busy' }, RUNNING)],
    ["409 in progress, with the app's own code", answer(409, { code: 'CONFLICT' }, RUNNING)],
    ['429', refuse(429, 'realtime_rate_limited')],
    ['503', refuse(503, 'realtime_route_unavailable')],
  ])('resends the same key and bytes after %s', async (_case, step) => {
    const reply = await post([step, ok]);

    expect(reply).toMatchObject({ status: 201, body: { id: 7 }, attempts: 2 });
    expect(server.calls.map(({ key, body }) => [key, body])).toEqual(
      Array(2).fill([reply.key, '{"amount":5}']),
    );
  });

  test('gives up on a server that never answers, with the key and the doubt', async () => {
    const error = await post([hang, passDeadline], { key: 'order-1', attemptTimeoutMs: 100 });

    expect(error).toBeInstanceOf(OnceoverError);
    expect(error).toMatchObject({ code: 'timeout', key: 'order-1', uncertain: true, retryable: true });
    expect(error.attempts).toBeGreaterThan(1);
    expect(new Set(server.calls.map(({ key }) => key))).toEqual(new Set(['order-1']));
  });

  test('an abort in mid-attempt is uncertain, and leaves no listener behind', async () => {
    const controller = new AbortController();
    const error = await post([() => controller.abort('closing')], { signal: controller.signal });

    expect(error).toMatchObject({
      code: 'aborted',
      uncertain: true,
      key: server.calls[0].key,
      cause: 'closing',
    });
    expect(getEventListeners(controller.signal, 'abort')).toEqual([]);
  });

  test('a refused connection is retried, and is not uncertain', async () => {
    const send = makeFetch(refusingUrl) ?? fetch;
    let attempts = 0;
    const client = new IdempotentClient({
      url: refusingUrl,
      fetch(url, init) {
        if (++attempts === 2) passDeadline();
        return send(url, init);
      },
    });
    const error = await client.request('POST', '/orders').catch((thrown) => thrown);

    expect(error).toMatchObject({ code: 'network_error', uncertain: false, retryable: true });
    expect(error.attempts).toBeGreaterThan(1);
  });

  test('sends a key as UTF-8', async () => {
    const key = `${'é'.repeat(95)}a`;
    await post([ok], { key });

    expect(Buffer.from(server.calls[0].key, 'latin1').toString()).toBe(key);
  });
});

async function connect(steps) {
  server = await startScriptedServer(steps);
  return new OnceoverClient({ url: `${server.url}/prefix/`, apiKey: 'oo_secret\n' });
}

async function failure(steps, options = {}) {
  const client = await connect(steps);
  return client
    .verify({ identifier: 'a@example.com', products: ['email.format'] }, options)
    .catch((error) => error);
}

test.each([
  [409, 'idempotency_conflict', false],
  [503, 'idempotency_store_unavailable', true],
])('%i %s is known by its header alone', async (status, code, retryable) => {
  const headers = { 'idempotency-error': code, 'retry-after': '3600' };
  const error = await failure([answer(status, { title: 'Reshaped' }, headers)]);

  expect(error).toMatchObject({ status, code, retryable, uncertain: false, attempts: 1 });
});

test.each([
  [400, 'invalid_request', {}, false],
  [401, 'unauthorized', {}, false],
  [402, 'insufficient_funds', {}, false],
  [403, 'account_suspended', {}, false],
  [409, 'idempotency_conflict', {}, false],
  [429, 'stored', REPLAYED, false],
  [500, 'stored', REPLAYED, true],
  [500, 'idempotency_outcome_unknown', FINAL, true],
])('%i %s is final', async (status, code, headers, uncertain) => {
  const error = await failure([refuse(status, code, headers), ok]);

  expect(error).toMatchObject({ status, code, uncertain, retryable: false, key: server.calls[0].key });
  expect(server.calls).toHaveLength(1);
});

test.each([
  [429, 'realtime_rate_limited', false],
  [503, 'realtime_route_unavailable', false],
  [503, 'idempotency_store_unavailable', false],
  [503, 'upstream_reset', true],
  [409, 'request_in_progress', true],
])('%i %s with a Retry-After past the deadline ends the call at once', async (status, code, uncertain) => {
  const error = await failure([refuse(status, code, { 'retry-after': '3600' })]);

  expect(error).toMatchObject({ code, uncertain, retryable: true, retryAfterMs: 3_600_000, attempts: 1 });
});

test('reads a Retry-After that is a date', async () => {
  const date = new Date(Date.now() + 3_600_000).toUTCString();
  const error = await failure([refuse(429, 'realtime_rate_limited', { 'retry-after': date })]);

  expect(error.retryAfterMs).toBeGreaterThan(3_000_000);
});

test('waits for Retry-After', async () => {
  await failure([
    refuse(429, 'realtime_rate_limited', { 'retry-after': '1' }),
    refuse(400, 'invalid_request'),
  ]);

  expect(server.calls[1].at - server.calls[0].at).toBeGreaterThanOrEqual(995);
});

test('a later refusal does not end the doubt about an earlier attempt', async () => {
  const error = await failure([cut, refuse(429, 'realtime_rate_limited'), refuse(402, 'insufficient_funds')]);

  expect(error).toMatchObject({ code: 'insufficient_funds', uncertain: true, attempts: 3 });
  expect(error.message).toContain('uncertain');
});

test('a replayed refusal does, since it is the outcome of that attempt', async () => {
  expect(await failure([cut, refuse(422, 'declined', REPLAYED)])).toMatchObject({ uncertain: false });
});

test('an abort ends a pause, and a signal that is already aborted sends nothing', async () => {
  const controller = new AbortController();
  const limited = refuse(429, 'realtime_rate_limited', { 'retry-after': '3000' });
  const step = (res) => [limited(res), setTimeout(() => controller.abort(), 100)];
  const options = { signal: controller.signal, deadlineMs: Infinity };
  expect(await failure([step], options)).toMatchObject({ code: 'aborted', attempts: 1 });
  await server.close();

  expect(await failure([ok], options)).toMatchObject({ code: 'aborted', attempts: 0, uncertain: false });
  expect(server.calls).toEqual([]);
});

test('a body that the caller changes meanwhile is resent as it was', async () => {
  const json = { amount: 5 };
  const client = await connect([(res) => [json.amount++, cut(res)], ok]);
  await client.request('POST', 'orders', { json });

  expect(server.calls[1].body).toBe('{"amount":5}');
});

test('each call has its own key, and a read has none', async () => {
  const client = await connect([ok, ok, cut, answer(200, { available: '1' })]);
  await client.request('POST', '/orders');
  await client.request('POST', '/orders');

  expect(await client.balance()).toEqual({ available: '1' });
  expect(server.calls[0].key).not.toBe(server.calls[1].key);
  expect(server.calls[3]).toMatchObject({
    url: '/prefix/v1/balance',
    key: undefined,
    headers: { authorization: 'Bearer oo_secret' },
  });
});

test.each([
  ['a redirect', (res) => res.writeHead(302, { location: '/login' }).end()],
  ['a web page', (res) => res.writeHead(200, { 'content-type': 'text/html' }).end('<form>')],
])('%s does not pass for a verification', async (_case, step) => {
  expect(await failure([step])).toMatchObject({ code: 'invalid_response', uncertain: true });
  expect(server.calls).toHaveLength(1);
});

test.each(['', ' padded', 'two\nlines', 'é'.repeat(96)])('refuses the key %j before sending', async (key) => {
  expect((await failure([ok], { key })).message).toContain('1 to 191 bytes');
  expect(server.calls).toEqual([]);
});

test('refuses bad settings, and never shows the API key', async () => {
  const client = await connect([refuse(401, 'unauthorized')]);

  expect(inspect([client, await client.balance().catch((error) => error)], { depth: 9 })).not.toContain(
    'secret',
  );
  expect(() => new OnceoverClient({ url: 'localhost:3000', apiKey: 'oo_x' })).toThrow('URL');
  expect(() => new OnceoverClient({ url: server.url, apiKey: undefined })).toThrow('apiKey');
  expect(() => new OnceoverClient({ url: server.url, apiKey: 'oo_\nx' })).toThrow(
    /^The "authorization" header/,
  );
  await expect(client.balance({ deadlineMs: NaN })).rejects.toThrow('deadlineMs');
  await expect(client.request('POST', '/', { headers: { 'Idempotency-Key': 'k' } })).rejects.toThrow('`key`');
});
