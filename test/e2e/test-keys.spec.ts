import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { OnceoverClient } from '../../src/client/index.js';
import { IdempotencyService } from '../../src/index.js';
import { Eraser } from '../../src/service/admin/actions/eraser.js';
import { IDENTIFIER_KINDS } from '../../src/service/catalog/index.js';
import { apiCaller, httpProduct } from '../support/service.js';
import { ADMIN_TOKEN, adminCaller, OPERATOR_TOKEN } from './admin-caller.js';
import { order, useService } from './harness.js';

const world = useService(
  (url) => IDENTIFIER_KINDS.map((identifier) => httpProduct(identifier, url, { identifier })),
  { ADMIN_TOKEN, OPERATOR_TOKEN },
);

afterEach(async () => expect(await world.problems()).toEqual([]));

async function withTestKey() {
  const live = await world.account();
  const { api_key: apiKey } = (await adminCaller(world.one).post(`/accounts/${live.id}/keys`, { test: true }))
    .json;
  return { live, apiKey, one: apiCaller(world.one.url, apiKey), two: apiCaller(world.two.url, apiKey) };
}

const books = () =>
  Promise.all(
    [
      'accounts',
      'holds',
      'ledger',
      'daily_usage',
      'daily_key_usage',
      'daily_vendor_calls',
      'onceover_results',
    ].map((table) => world.database.query(`SELECT * FROM ${table}`)),
  );

/** Each line is the status, the error's code, `Retry-After`, and whether it was a replay. */
const WALK = String.raw`
call() {
  curl -s -o /dev/null -w '%{http_code} %header{idempotency-error} %header{retry-after} %header{idempotent-replayed}\n' \
    "$URL/v1/verifications" -H "Authorization: Bearer $KEY" -H "Idempotency-Key: $1" -H 'Content-Type: application/json' \
    -d "{\"identifier\": \"$2@example.com\", \"products\": [\"email\"]}" $3 $4
}
for name in error dropped rate-limited unavailable; do call $name $name; URL=$OTHER call $name $name; done
call error valid
call poor no-funds; call poor valid
call erased erased
call slow slow --max-time 1; call slow slow
until call slow slow | grep 200; do sleep 0.2; done
`;

test('a shell script walks through every row of the retry table, and changes no books', async () => {
  const { apiKey, live } = await withTestKey();
  await live.verify(order('valid@example.com', 'email'), 'error');
  const before = [await books(), world.vendor.calls.length];
  const env = { PATH: process.env.PATH, URL: world.one.url, OTHER: world.two.url, KEY: apiKey };
  const { stdout } = await promisify(execFile)('bash', ['-c', WALK], { env });

  expect(
    stdout
      .trim()
      .split('\n')
      .map((line) => line.trim().replace(/ +/g, ' ')),
  ).toEqual([
    '500 internal_error',
    '200 true',
    '000',
    '200 true',
    '429 realtime_rate_limited 1',
    '200',
    '503 realtime_route_unavailable 1',
    '200',
    '409 idempotency_conflict',
    '402 insufficient_funds',
    '200',
    '410 idempotency_response_erased',
    '000',
    '409 request_in_progress 1',
    '200 true',
  ]);
  expect([await books(), world.vendor.calls.length]).toEqual(before);
  const metrics = (await apiCaller(world.one.url, OPERATOR_TOKEN).get('/metrics')).text;
  expect(metrics.match(/route=.*status="500".*/g)).toEqual([
    'route="/v1/verifications (test)",status="500",code="internal_error"} 1',
  ]);
  expect(
    (await world.one.app.get(IdempotencyService).list({ state: ['resumable', 'abandoned'] })).keys,
  ).toEqual([]);
});

const tableOf = (markdown) =>
  markdown
    .split('\n')
    .filter((line) => line.includes('@example.com`'))
    .map((line) =>
      line
        .split('|')
        .slice(2, -1)
        .map((cell) => cell.trim().slice(1, -1)),
    );

test('the identifiers of each kind on the API page and the retries page give what they promise', async () => {
  const { info } = (await apiCaller(world.one.url, '').get('/openapi.json')).json;
  const rows = tableOf(info.description);
  expect(tableOf(readFileSync('docs/retries.md', 'utf8'))).toEqual(rows);
  for (const [column, kind] of IDENTIFIER_KINDS.entries()) {
    const { one } = await withTestKey();
    const outcomes = rows
      .filter((row) => row[4] !== 'slow')
      .map(async (row) => {
        const answer = await one.verify(order(row[column], kind)).catch(() => undefined);
        if (answer) expect(answer.headers['onceover-test']).toBe('true');
        if (answer?.status !== 200) return answer?.status;
        expect(answer.json).toMatchObject({ test: true, charged: '0', identifier: row[column] });
        const [{ verdict, status, cached }] = answer.json.results;
        return cached ? 'cached' : (verdict ?? status);
      });
    expect(await Promise.all(outcomes)).toEqual([
      'valid',
      'invalid',
      'risky',
      'unknown',
      'failed',
      'cached',
      429,
      503,
      500,
      undefined,
      402,
      410,
    ]);
  }
});

test('the client comes through a test identifier as it is typed, and a refusal leaves the key free', async () => {
  const { apiKey, one } = await withTestKey();
  const client = new OnceoverClient({ url: world.one.url, apiKey });
  expect(await client.verify({ ...order('(202) 555-0110', 'phone'), country: 'US' })).toMatchObject({
    replayed: true,
  });
  expect((await one.verify(order('unavailable', 'text'), 'k')).status).toBe(503);
  expect((await one.verify(order('x', 'text'), 'k', { 'max-charge': '0.001' })).json.code).toBe(
    'price_above_limit',
  );
  expect((await one.verify(order('x', 'nothing'), 'k')).status).toBe(400);
  expect((await one.verify(order('anything else', 'text'), 'k')).json.results[0].verdict).toBe('valid');
});

test('a test key and a live key read only their own calls, and erasing reaches both', async () => {
  const { live, one, two } = await withTestKey();
  const [real, made] = [
    (await live.verify(order('Jo Bloggs', 'text'), 'k')).json,
    (await one.verify(order('Jo Bloggs', 'text'), 'k')).json,
  ];
  expect([real.test, made.replayed, made.results[0].cached]).toEqual([undefined, false, false]);
  expect((await two.get(`/v1/verifications/${made.id}`)).json).toEqual({ ...made, replayed: true });
  expect([
    (await one.get(`/v1/verifications/${real.id}`)).status,
    (await live.get(`/v1/verifications/${made.id}`)).status,
  ]).toEqual([404, 404]);
  const stranger = await withTestKey();
  await stranger.one.verify(order('x', 'text'), 'k');
  expect((await stranger.one.get(`/v1/verifications/${made.id}`)).status).toBe(404);
  // The live call has the same key, and must not be shown as the test call's story.
  expect((await adminCaller(world.one).post('/search', { call: made.id })).json.matches).toEqual([]);
  expect([
    (await one.get('/v1/ledger?month=2027-01')).json.entries,
    (await one.get('/v1/usage')).json.usage,
  ]).toEqual([[], []]);

  expect(await world.one.app.get(Eraser).erase('test', ['Jo Bloggs'], 0)).toMatchObject({ keys: 2 });
  expect((await one.verify(order('Jo Bloggs', 'text'), 'k')).status).toBe(410);
});

test('test calls have a rate limit and a retention of their own', async () => {
  const { live, one } = await withTestKey();
  const start = Date.now();
  const answers = await Promise.all(
    Array.from({ length: 100 }, (_, n) => one.verify(order('x', 'text'), `k${n}`)),
  );
  const admitted = answers.filter(({ status }) => status === 200).length;
  expect(admitted).toBeGreaterThanOrEqual(25);
  expect(admitted).toBeLessThanOrEqual(25 * Math.ceil((Date.now() - start) / 1000));
  expect(answers.filter(({ status }) => status === 429)).toHaveLength(100 - admitted);

  const { keys } = await world.one.app.get(IdempotencyService).list({ scope: `test:${live.id}` });
  expect(keys.map(({ createdAt, expiresAt }) => expiresAt - createdAt)).toEqual(
    Array(admitted).fill(3_600_000),
  );
  expect(
    await world.database.query(
      'SELECT 1 FROM call_notes WHERE expires_at>UTC_TIMESTAMP()+INTERVAL 61 MINUTE',
    ),
  ).toEqual([]);
});

test('a test key comes by command too, replays whole, and stays one when it is rotated', async () => {
  const { id } = await world.account();
  const issued = await world.json('key', 'issue', String(id), '--test', '--name', 'CI');
  const rotate = async () =>
    (await adminCaller(world.one).post('/keys/rotate', { key: issued.id }, 'rotate')).json;
  const rotated = await rotate();
  for (const key of [issued, rotated])
    expect(key).toMatchObject({
      name: 'CI',
      test: true,
      api_key: expect.stringMatching(/^oo_test_[\da-f]{48}$/),
    });
  expect(await rotate()).toEqual({ ...rotated, replayed: true });
  expect(
    (await apiCaller(world.one.url, rotated.api_key.replace('test_', '')).get('/v1/balance')).status,
  ).toBe(401);
});
