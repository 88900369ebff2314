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
  expect((await search(id)).matches).toMatchObject([{ key: 'free', net_charged: '0', entries: [] }]);
});

test('when time runs out, shows what the indexes hold and says that it is incomplete', async () => {
  const account = await world.account();
  await account.verify(order('quick'), 'hurried');
  expect(await search('hurried', new TimeLimit(0))).toMatchObject({
    complete: false,
    matches: [{ net_charged: '0.01' }],
  });
});
