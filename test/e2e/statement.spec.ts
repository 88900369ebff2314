import { parse } from 'csv-parse/sync';
import { createConnection } from 'mysql2/promise';
import { order, useService } from './harness.js';

const world = useService();
let account;
let first;

beforeAll(async () => {
  account = await world.account({ credit: '1' });
  first = (await account.verify(order('x', 'a', 'b'), 'clé 1')).json;
  await account.verify(order('x', 'a', 'b'), 'clé 1');
  await account.other.verify(order('x'), 'k2');
  await world.one.refund(account.id, first.id, 'b');
});

describe('GET /v1/ledger', () => {
  test('lists the entries newest first', async () => {
    const { entries, next_cursor } = (await account.get('/v1/ledger')).json;
    expect(next_cursor).toBeNull();
    expect(entries).toMatchObject([
      {
        number: 5,
        kind: 'refund',
        amount: '0.025',
        balance_after: '0.98',
        product: 'b',
        verification_id: first.id,
      },
      { number: 4, kind: 'charge', amount: '-0.01', cached: true, idempotency_key: 'k2' },
      {
        number: 3,
        kind: 'charge',
        amount: '-0.025',
        cached: false,
        idempotency_key: 'clé 1',
        reference: null,
      },
      { number: 2, kind: 'charge', product: 'a', verification_id: first.id },
      {
        number: 1,
        kind: 'top_up',
        amount: '1',
        reference: 'opening credit',
        product: null,
        verification_id: null,
      },
    ]);
  });

  test('pages without a gap or a repeat while entries are added', async () => {
    const busy = await world.account();
    for (let i = 0; i < 5; i++) await busy.verify(order('x'));
    const pages: number[][] = [];
    for (let cursor = ''; cursor !== null; await busy.verify(order('x'))) {
      const { json } = await busy.get(`/v1/ledger?limit=2&cursor=${cursor}`);
      pages.push(json.entries.map(({ number }) => number));
      cursor = json.next_cursor;
    }
    expect(pages).toEqual([
      [6, 5],
      [4, 3],
      [2, 1],
    ]);
  });
});

describe('GET /v1/usage', () => {
  test('agrees with the ledger, by day and product', async () => {
    const { entries } = (await account.get('/v1/ledger')).json;
    const day = entries[3].created_at.slice(0, 10);
    const { json } = await account.get(`/v1/usage?from=${day}`);
    expect(json.usage).toEqual([
      { day, product: 'a', calls: 2, cache_hits: 1, charged: '0.02', refunded: '0', spend: '0.02' },
      { day, product: 'b', calls: 1, cache_hits: 0, charged: '0.025', refunded: '0.025', spend: '0' },
    ]);
    expect(json.total).toEqual({
      calls: 3,
      cache_hits: 1,
      charged: '0.045',
      refunded: '0.025',
      spend: '0.02',
    });
    expect((await account.get('/v1/usage')).json).toMatchObject({
      from: `${day.slice(0, 8)}01`,
      total: json.total,
    });
  });

  test('gives the same rows as CSV, asked for either way', async () => {
    const { usage } = (await account.get('/v1/usage')).json;
    const { text, headers } = await account.get('/v1/usage?format=csv');
    expect(headers['content-type']).toBe('text/csv; charset=utf-8');
    expect(parse(text, { columns: true })).toEqual(
      usage.map((row) => ({ ...row, calls: String(row.calls), cache_hits: String(row.cache_hits) })),
    );
    expect((await account.get('/v1/usage', { accept: 'text/csv' })).text).toBe(text);
    expect((await account.get('/v1/usage?month=2020-01&format=csv')).text).toBe(
      'day,product,calls,cache_hits,charged,refunded,spend\r\n',
    );
  });

  test('includes both ends of a period, and no more', async () => {
    const old = await world.account();
    const days = ['2024-01-31', '2024-02-01', '2024-02-29', '2024-03-01'];
    await world.database.query('INSERT INTO daily_usage VALUES ?', [
      days.map((day) => [old.id, day, 'a', 1, 0, 1, 0]),
    ]);
    const daysOf = async (query: string) =>
      (await old.get(`/v1/usage?${query}`)).json.usage.map(({ day }) => day);
    expect(await daysOf('month=2024-02')).toEqual(days.slice(1, 3));
    expect(await daysOf('from=2024-01-31&to=2024-02-01')).toEqual(days.slice(0, 2));
  });
});

test('an account sees only its own', async () => {
  const stranger = await world.account({ credit: '0' });
  expect((await stranger.get('/v1/ledger?cursor=5')).json.entries).toEqual([]);
  expect((await stranger.get('/v1/usage')).json).toMatchObject({
    usage: [],
    total: { calls: 0, spend: '0' },
  });
  expect((await stranger.balance()).available).toBe('0');
});

test.each([
  ['ledger?limit=0', /limit must be/],
  ['ledger?limit=1001', /limit must be/],
  ['ledger?limit=1&limit=2', /more than once/],
  ['ledger?cursor=abc', /cursor must be/],
  ['ledger?account=1', /"account" is not a known parameter/],
  ['usage?month=2027-13', /month must be/],
  ['usage?month=2027-01&to=2027-01-05', /either month/],
  ['usage?from=2027-02-30&to=2027-03-05', /from must be/],
  ['usage?to=01/02/2027', /to must be/],
  ['usage?from=2027-01-02&to=2027-01-01', /not be after/],
  ['usage?from=2025-01-01&to=2027-01-01', /at most 366/],
  ['usage?format=xml', /format must be/],
])('refuses %s', async (path, cause) => {
  expect((await account.get(`/v1/${path}`)).json).toMatchObject({
    code: 'invalid_request',
    message: expect.stringMatching(cause),
  });
});

test('a call whose API key cannot be looked up gets the 503 of the library, with its headers', async () => {
  const unseen = await world.account();
  const blocker = await createConnection(world.database.url);
  await blocker.query('LOCK TABLES api_keys WRITE');
  expect(await unseen.verify(order('x')).finally(() => blocker.end())).toMatchObject({
    status: 503,
    headers: { 'idempotency-error': 'idempotency_store_unavailable', 'retry-after': '1' },
  });
});

test('the balance and usage answer 503 while MySQL does not answer, and work again after', async () => {
  const statuses = () =>
    Promise.all(['balance', 'usage'].map(async (route) => (await account.get(`/v1/${route}`)).status));
  const blocker = await createConnection(world.database.url);
  expect(await statuses()).toEqual([200, 200]);
  await blocker.query('LOCK TABLES accounts WRITE, daily_usage WRITE');
  expect(await statuses().finally(() => blocker.end())).toEqual([503, 503]);
  expect(await statuses()).toEqual([200, 200]);
});
