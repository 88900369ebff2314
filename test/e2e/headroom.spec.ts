import { jest } from '@jest/globals';
import { BillingService } from '../../src/service/billing/billing.service.js';
import { httpProduct } from '../support/service.js';
import { useService } from './harness.js';

const ORDER = { identifier: 'known', products: ['a'] };

const world = useService((url) => [httpProduct('a', url, { shared_cache: true })]);
const spyOnBilling = (method) => jest.spyOn(world.one.app.get(BillingService), method);

beforeAll(async () => (await world.account()).verify(ORDER));
afterEach(() => jest.restoreAllMocks());

async function booksOf({ id }) {
  const [row] = await world.database.query('SELECT balance, held, entries FROM accounts WHERE id = ?', [id]);
  return row;
}

it('charges cache hits on an account with plenty of room without holding for each', async () => {
  const account = await world.account({ credit: '1000' });
  const hold = spyOnBilling('hold');
  for (let call = 0; call < 40; call++) expect((await account.verify(ORDER)).json.charged).toBe('0.01');
  expect(hold.mock.calls.length).toBeLessThan(40);
  expect(await booksOf(account)).toEqual({ balance: 999_600_000, held: 0, entries: 41 });
});

it('always holds before a vendor is asked', async () => {
  const account = await world.account({ credit: '1000' });
  const hold = spyOnBilling('hold');
  for (let call = 0; call < 5; call++) await account.verify({ ...ORDER, fresh: true });
  expect(hold).toHaveBeenCalledTimes(5);
});

it('cannot overdraw an account whose hold was wrongly skipped', async () => {
  const account = await world.account({ credit: '0.005' });
  spyOnBilling('trySkipHold').mockReturnValue(true);
  const [first, retry] = [await account.verify(ORDER, 'k'), await account.verify(ORDER, 'k')];
  expect([first.status, retry.json.charged, retry.json.results[0].details]).toEqual([
    500,
    '0',
    { reason: 'insufficient_funds' },
  ]);
  expect(await booksOf(account)).toEqual({ balance: 5000, held: 0, entries: 1 });
});
