import { parse } from 'csv-parse/sync';
import { createDatabase } from '../support/mysql.js';
import { startService } from '../support/service.js';
import { ADMIN_TOKEN, adminCaller, thisMonth } from './admin-caller.js';
import { order, twoProducts, useService } from './harness.js';

const world = useService(twoProducts, { ADMIN_TOKEN, CURRENCY: 'eur' });
const get = (path: string) => adminCaller(world.two).get(path);

test('one export has every account, and its CSV keeps names as text', async () => {
  const [busy, idle] = [
    await world.account({ name: '=1+1;Zoë', credit: '5' }),
    await world.account({ name: 'idle', credit: '0' }),
  ];
  const { json } = await busy.verify(order('x', 'a', 'b'));
  await busy.verify(order('x'));
  await world.one.refund(busy.id, json.id, 'b');
  const admin = adminCaller(world.one);
  await admin.post(`/accounts/${busy.id}/adjustments`, { amount: '-1', reason: 'r' });
  await admin.call('PATCH', `/accounts/${busy.id}`, { suspended: true });

  const total = { calls: 3, cache_hits: 1, charged: '0.045', refunded: '0.025', spend: '0.02' };
  expect((await get(`/usage?month=${thisMonth()}`)).json).toMatchObject({
    currency: 'EUR',
    total,
    rows: [
      {
        ...total,
        status: 'suspended',
        opening_balance: '0',
        credited: '4',
        closing_balance: '3.98',
        products: [
          { product: 'a', spend: '0.02' },
          { product: 'b', spend: '0' },
        ],
      },
      { account: String(idle.id), calls: 0, closing_balance: '0', products: [] },
    ],
  });
  const { text } = await get(`/usage?month=${thisMonth()}&format=csv`);
  expect(text).toMatch(/^\ufeffaccount,name,[^]*,"'=1\+1;Zoë",/);
  expect(parse(text, { bom: true, columns: true })).toMatchObject([
    { spend: '0.02', currency: 'EUR' },
    { name: 'idle', spend: '0' },
  ]);
});

test('balances at the ends of a month are exact on a long ledger whose times are a little out of order', async () => {
  const { id } = await world.account({ credit: '0' });
  // 9,000 top-ups of 1, ten minutes apart from 1 January 2026. Every third is timed 25 minutes early.
  const times = Array.from(
    { length: 9000 },
    (_, index) => Date.UTC(2026, 0, 1) + index * 600_000 - (index % 3 ? 0 : 1_500_000),
  );
  const rows = times.map((ms, index) => [
    id,
    index + 1,
    'top_up',
    1e6,
    (index + 1) * 1e6,
    `r${index}`,
    '',
    0,
    new Date(ms).toISOString().slice(0, -1),
  ]);
  await world.database.query(
    'INSERT INTO ledger (account_id, number, kind, amount, balance_after, reference, product, cached, created_at) VALUES ?',
    [rows],
  );
  await world.database.query('UPDATE accounts SET entries=9000, balance=9000e6 WHERE id=?', [id]);
  const before = (month: number) => times.filter((ms) => ms < Date.UTC(2026, month, 1)).length;
  for (const month of [0, 1, 2, 3]) {
    expect((await get(`/usage?month=2026-0${month + 1}`)).json.rows.at(-1)).toMatchObject({
      opening_balance: String(before(month)),
      credited: String(before(month + 1) - before(month)),
      closing_balance: String(before(month + 1)),
    });
  }
  expect(await world.problems()).toEqual([]);
});

test('CURRENCY is on every answer, and cannot change once there is a ledger', async () => {
  const account = await world.account();
  const answers = [
    account.verify(order('x')),
    ...['balance', 'products', 'ledger', 'usage'].map((path) => account.get(`/v1/${path}`)),
  ];
  expect((await Promise.all(answers)).map(({ json }) => json.currency)).toEqual(Array(5).fill('EUR'));
  await expect(startService(world.database, { CURRENCY: 'EURO' })).rejects.toThrow(
    'CURRENCY: must be an ISO 4217',
  );
  const env = { ...world.env };
  try {
    world.env.CURRENCY = 'USD';
    expect(await world.run('serve')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('the ledger is in EUR, and cannot change to USD'),
    });
    world.env.CURRENCY = '';
    expect((await world.json('account', 'list')).accounts[0].currency).toBe('EUR');
  } finally {
    world.env = env;
  }
});

test('an instance that started before the currency changed cannot begin the ledger', async () => {
  const database = await createDatabase();
  const [dollars, yen] = [await startService(database), await startService(database, { CURRENCY: 'JPY' })];
  try {
    await expect(dollars.createAccount()).rejects.toThrow('changed from USD to JPY');
    expect((await (await yen.createAccount()).get('/v1/balance')).json.currency).toBe('JPY');
  } finally {
    await Promise.all([dollars.close(), yen.close()]);
    await database.drop();
  }
});
