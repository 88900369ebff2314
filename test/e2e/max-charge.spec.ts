import { OnceoverClient } from '../../src/client/index.js';
import { order, useService } from './harness.js';

const world = useService();
const atMost = (amount) => ({ 'max-charge': amount });

afterEach(async () => expect(await world.problems()).toEqual([]));

test('a call that can cost more than Max-Charge is refused for free, and its key stays free', async () => {
  const account = await world.account();
  const { json, headers } = await account.verify(order('dear', 'a', 'b'), 'k', atMost('0.034999'));
  expect(json).toMatchObject({ statusCode: 402, code: 'price_above_limit' });
  expect(json.message).toContain('0.035 USD');
  expect(headers['x-should-retry']).toBe('false');
  expect([world.callsFor('dear'), await account.keys(), await account.charges()]).toEqual([[], 0, []]);
  expect((await account.verify(order('dear', 'a', 'b'), 'k', atMost('0.035'))).json.charged).toBe('0.035');

  for (const limit of [{}, atMost('0'), atMost('nonsense')])
    expect((await account.verify(order('dear', 'a', 'b'), 'k', limit)).json.replayed).toBe(true);
  expect((await account.verify(order('dear'), 'cached', atMost('0'))).status).toBe(402);
});

test.each(['', '-1', '1e3', '0,01', '0.0000001', '$1', '1, 2'])('Max-Charge: %s is a 400', async (limit) => {
  const account = await world.account();
  const { json } = await account.verify(order('odd'), 'k', atMost(limit));
  expect(json).toMatchObject({ code: 'invalid_request', message: expect.stringContaining('Max-Charge') });
  expect([world.callsFor('odd'), await account.keys()]).toEqual([[], 0]);
});

test('it binds a resumed call, which a higher limit then finishes without asking the vendor again', async () => {
  const account = await world.account();
  expect((await world.whileLedgerRefuses(() => account.verify(order('half'), 'k'))).status).toBe(500);
  const client = new OnceoverClient({ url: world.two.url, apiKey: account.apiKey });
  await expect(client.verify(order('half'), { key: 'k', maxCharge: '0.009' })).rejects.toMatchObject({
    code: 'price_above_limit',
    attempts: 1,
  });
  expect(await account.charges()).toEqual([]);
  expect(await client.verify(order('half'), { key: 'k', maxCharge: '0.01' })).toMatchObject({
    charged: '0.01',
  });
  expect([world.callsFor('half').length, (await account.balance()).held]).toEqual([1, '0']);
});
