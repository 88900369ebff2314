import { expect, test } from '@jest/globals';
import { Explainer } from '../../src/service/admin/explain/explainer.js';
import { TimeLimit } from '../../src/service/admin/time-limit.js';
import { order, useService } from './harness.js';

const world = useService();

const search = (text, limit?) => world.one.app.get(Explainer).search(text, undefined, limit);

async function expire(key) {
  await world.database.query("UPDATE onceover_keys SET expires_at='2020-01-01' WHERE idempotency_key=?", [
    key,
  ]);
}

test('shows every use of a key, whether it is named by the key or by either id', async () => {
  const account = await world.account();
  const first = (await account.verify(order('one'), 'twice')).json.id;
  await expire('twice');
  expect((await search('twice')).matches).toMatchObject([{ state: 'expired', net_charged: '0.01' }]);
  const second = (await account.verify(order('two', 'a', 'b'), 'twice')).json.id;

  for (const text of ['twice', ' "twice" ', first, ` ${second.toUpperCase()}`]) {
    expect(await search(text)).toMatchObject({
      complete: true,
      matches: [
        {
          account: String(account.id),
          key: 'twice',
          net_charged: '0.045',
          uses: [
            { verification_id: first, state: 'expired', net_charged: '0.01' },
            { verification_id: second, state: 'completed', net_charged: '0.035' },
          ],
        },
      ],
    });
  }
  expect(await world.json('explain', String(account.id), first)).toMatchObject({ key: 'twice' });
});

test('finds a call that was never charged by its id', async () => {
  const account = await world.account();
  world.vendor.respond = () => ({ verdict: 'unknown', details: {} });
  const { id } = (await account.verify(order('vague'), 'free')).json;
  expect((await search(id, new TimeLimit(0))).matches).toMatchObject([
    { key: 'free', net_charged: '0', entries: [] },
  ]);
});

test('names the vendor of each result, whether it was charged, cached or inconclusive', async () => {
  const account = await world.account();
  world.vendor.respond = ({ product }) => ({ verdict: product === 'a' ? 'valid' : 'unknown' });
  for (const key of ['asked', 'cached']) {
    expect((await account.verify(order('who', 'a', 'b'), key)).text).not.toContain('http');
    expect((await search(key)).matches[0].uses[0].vendors).toEqual({ a: 'http', b: 'http' });
  }
  expect((await world.run('explain', 'asked')).stdout).toMatch(/Vendor +http for a\nVendor +http for b/);
});

test("a scan that runs out of time says so, and one for a person's calls goes on from its cursor", async () => {
  const account = await world.account();
  for (const key of ['a first', 'z last']) await account.verify(order('the person'), key);
  for (let sent = 0; sent < 500; sent += 100)
    await Promise.all(Array.from({ length: 100 }, (_, n) => account.verify(order('other'), `m ${sent + n}`)));

  const explainer = world.one.app.get(Explainer);
  const page = (cursor?) =>
    explainer.searchIdentifier(['the person'], { account: String(account.id), cursor }, new TimeLimit(0));
  const first = await page();
  expect(first).toMatchObject({ matches: [{ key: 'a first' }], cursor: expect.any(String) });
  await world.whileLedgerRefuses(() => account.verify(order('other'), 'z unfinished'));
  const id = (await search('z unfinished')).matches[0].record.verification_id;
  expect(await search(id, new TimeLimit(0))).toMatchObject({ complete: false, matches: [] });
  expect(await search(id)).toMatchObject({ complete: true, matches: [{ key: 'z unfinished' }] });
  expect(await page(first.cursor)).toMatchObject({ matches: [{ key: 'z last' }], cursor: undefined });
});

test('finds an expired key in every account that used it, with no scan', async () => {
  const accounts = [await world.account(), await world.account(), await world.account()];
  for (const account of accounts) await account.verify(order('one'), 'shared');
  await expire('shared');

  expect(await search(' shared', new TimeLimit(0))).toMatchObject({
    complete: true,
    matches: accounts.map(({ id }) => ({ account: String(id), state: 'expired', net_charged: '0.01' })),
  });
});
