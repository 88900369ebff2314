import { randomBytes } from 'node:crypto';
import { deriveKey } from '../../src/client/index.js';
import { IdempotencyService, ResultCache } from '../../src/index.js';
import { Explainer } from '../../src/service/admin/explain/explainer.js';
import { eraseIdentifier, storedForms } from '../../src/service/verification/erase.js';
import { Database } from '../../src/shared/mysql/database.js';
import { eventually } from '../support/library-app.js';
import { onceover } from '../support/process.js';
import { httpProduct } from '../support/service.js';
import { order, useService } from './harness.js';

const world = useService((url) => [httpProduct('a', url, { identifier: 'phone' })], {
  ENCRYPTION_KEYS: randomBytes(32).toString('hex'),
});

const erase = (identifier: string, waitMs: number) =>
  eraseIdentifier(
    {
      idempotency: world.two.app.get(IdempotencyService),
      cache: world.two.app.get(ResultCache),
      database: world.two.app.get(Database),
    },
    [identifier],
    waitMs,
  );

afterEach(async () => expect(await world.problems()).toEqual([]));

test('erases responses, steps and cache of every account, while keys stay spent and amounts whole', async () => {
  const [first, second] = [await world.account(), await world.account()];
  const [erased, kept] = [order('+14155552671'), order('+14155552672')];
  await first.verify(erased, 'done');
  await first.verify(kept, 'kept');
  await second.verify(erased, 'cached');
  await world.whileLedgerRefuses(() => second.verify({ ...erased, fresh: true }, 'half'));
  const ledger = await world.database.query('SELECT * FROM ledger');

  expect(await world.json('erase', '(415) 555-2671', '--country', 'us')).toMatchObject({
    complete: true,
    cached_results: 2,
    keys: 3,
    ledger_entries: 2,
  });
  for (const answer of [
    await first.verify(erased, 'done'),
    await second.verify(erased, 'cached'),
    await second.verify({ ...erased, fresh: true }, 'half'),
  ]) {
    expect(answer.json).toMatchObject({ statusCode: 410, code: 'idempotency_response_erased' });
  }
  expect(await world.database.query('SELECT 1 FROM onceover_keys WHERE steps IS NOT NULL')).toEqual([]);
  expect(await world.database.query('SELECT * FROM ledger')).toEqual(
    ledger.map((entry) =>
      String(entry.idempotency_key) === 'kept' ? entry : { ...entry, idempotency_key: null },
    ),
  );
  expect(await world.json('explain', String(first.id), 'done')).toMatchObject({
    state: 'erased',
    net_charged: '0.01',
  });
  expect((await first.verify(kept, 'kept')).json.replayed).toBe(true);
  expect((await first.verify(erased)).json.results[0].cached).toBe(false);
});

test('waits for a running call, and says so if it does not end', async () => {
  const account = await world.account();
  const resume = world.pauseVendor();
  const answer = account.verify(order('+14155552673'), 'k');
  await eventually(() => world.callsFor('+14155552673').length === 1);
  expect(await erase('+14155552673', 0)).toMatchObject({ running: 1, keys: 0 });

  const erasing = erase('+14155552673', 30_000);
  setTimeout(resume, 300);
  expect(await erasing).toEqual({ running: 0, keys: 1, cachedResults: 1, ledgerEntries: 1, unreadable: 0 });
  expect((await answer).json.charged).toBe('0.01');
  expect((await account.verify(order('+14155552673'), 'k')).status).toBe(410);
});

const ledgerKeys = async (account) =>
  (await account.get('/v1/ledger')).json.entries
    .filter(({ kind }) => kind !== 'top_up')
    .map((entry) => entry.idempotency_key)
    .reverse();

test('removes the keys that spell the identifier from the ledger, after their responses have expired', async () => {
  const account = await world.account();
  const keys = ['tel:+14155552675', 'signup-14155552675-1', 'order-914155552675', 'order-141555526750'];
  for (const key of keys) await account.verify(order('+14155552675'), key);
  await world.database.query("UPDATE ledger SET kept_until='2000-01-01' WHERE account_id=?", [account.id]);
  await world.database.query('DELETE FROM onceover_keys WHERE scope=?', [String(account.id)]);
  expect(await erase('+14155552675', 0)).toMatchObject({ keys: 0, ledgerEntries: 2 });
  expect(await erase('order', 0)).toMatchObject({ ledgerEntries: 0 });
  expect(await ledgerKeys(account)).toEqual([null, null, ...keys.slice(2)]);
});

test('finishes an erasure that stopped short of the ledger, refunds included', async () => {
  const account = await world.account();
  const { json } = await account.verify(order('+14155552676'), 'k');
  await world.one.refund(account.id, json.id);
  await world.one.app.get(IdempotencyService).erase({ scope: account.id, key: 'k' });
  await erase('+14155552676', 0);
  expect(await ledgerKeys(account)).toEqual([null, null]);
});

test('the ledger keeps no key of bulk, whose call is still refunded, audited and explained', async () => {
  const account = await world.account();
  const key = `bulk-${deriveKey('row')}`;
  for (const each of [key, 'bulk-order-7']) await account.verify(order('+14155552677'), each);
  expect(await world.json('account', 'refund', String(account.id), key)).toMatchObject({ refunded: '0.01' });
  expect(await ledgerKeys(account)).toEqual([null, 'bulk-order-7', null]);

  const setState = (state) =>
    world.database.query('UPDATE onceover_keys SET state=? WHERE idempotency_key=?', [state, key]);
  await setState('suspended');
  expect(await world.problems()).toMatchObject([
    { kind: 'charge', message: expect.stringContaining('entries 2 to 2 have no stored response for 1') },
  ]);
  await setState('completed');

  const id = (await account.verify(order('+14155552677'), key)).json.id;
  const explain = async (call) => (await world.one.app.get(Explainer).search(call)).matches;
  const found = [{ key, state: 'completed', entries: [{ kind: 'charge' }, { kind: 'refund' }] }];
  expect([await explain(key), await explain(id)]).toMatchObject([found, found]);
  await world.database.query("UPDATE ledger SET kept_until='2000-01-01' WHERE reference=?", [id]);
  await world.database.query('DELETE FROM onceover_keys WHERE idempotency_key=?', [key]);
  expect(await explain(id)).toMatchObject([{ ...found[0], key: null, state: 'expired' }]);
});

test('a row of version 0.1 that still has its key is resumed after another row was erased', async () => {
  const account = await world.account();
  const send = (number) => account.verify(order(number), `bulk-${deriveKey('', 0, order(number))}`);
  await send('+14155552678');
  expect((await world.whileLedgerRefuses(() => send('+14155552679'))).status).toBe(500);

  await erase('+14155552678', 0);

  expect((await send('+14155552678')).status).toBe(410);
  expect((await send('+14155552679')).json).toMatchObject({ charged: '0.01' });
  expect([world.callsFor('+14155552679').length, (await account.charges()).length]).toEqual([1, 2]);
  expect((await account.balance()).held).toBe('0');
});

test("leaves the keys of an app on version 0.1 alone, though its scopes look like accounts' ids", async () => {
  const idempotency = world.one.app.get(IdempotencyService);
  const scope = String((await world.account()).id);
  for (const key of ['done', 'unknown']) await idempotency.run({ scope, key }, () => 'refunded');
  const half = idempotency.run({ scope, key: 'half', resumable: true }, async (execution) => {
    await execution.step('pay', () => 'paid');
    throw new Error('The mail server is down');
  });
  await expect(half).rejects.toThrow('mail server');
  const change = (changes, key = '%') =>
    world.database.query(`UPDATE onceover_keys SET ${changes} WHERE scope=? AND idempotency_key LIKE ?`, [
      scope,
      key,
    ]);
  await change('handler=NULL');
  await change("state='suspended', response=NULL, status=NULL", 'unknown');
  const { keys } = await idempotency.list({ scope });
  expect(keys).toMatchObject([
    { state: 'completed' },
    { steps: new Map([['pay', 'paid']]) },
    { state: 'unknown' },
  ]);

  await erase('+14155552680', 0);

  const after = (await idempotency.list({ scope })).keys;
  await world.database.query('DELETE FROM onceover_keys WHERE scope=?', [scope]);
  expect(after).toMatchObject(
    keys.map(({ key, response, steps }) => ({ key, steps, ...(response && { response }) })),
  );
});

test('fails where it cannot read what it has to search', async () => {
  await (await world.account()).verify(order('+14155552674'));
  const { code, stdout } = await onceover(['erase', '+14155552674'], { DATABASE_URL: world.database.url });
  expect(code).toBe(1);
  expect(stdout).toMatch(/could not be read.*ENCRYPTION_KEYS/);
});

test.each([
  ['+1 (415) 555-2671', '+14155552671'],
  ['0044 20 7946 0958', '+442079460958'],
  ['Ann <Ann@Example.COM>', 'ann@example.com'],
  ['de89 3704 0044 0532 0130 00', 'DE89370400440532013000'],
  ['DE 136.695.976', 'DE136695976'],
  [' Customer 7 ', 'Customer 7'],
])('reads %p as people type it', (typed, stored) => {
  expect(storedForms(typed)).toContain(stored);
});

test('asks for the country of a bare number, in place of finding nothing', () => {
  expect(() => storedForms('(415) 555-2671')).toThrow('--country');
  expect(storedForms('4711', undefined, 'text')).toEqual(['4711']);
});
