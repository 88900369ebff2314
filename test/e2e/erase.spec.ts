import { randomBytes } from 'node:crypto';
import { IdempotencyService, ResultCache } from '../../src/index.js';
import { eraseIdentifier, storedForms } from '../../src/service/verification/erase.js';
import { eventually } from '../support/library-app.js';
import { onceover } from '../support/process.js';
import { httpProduct } from '../support/service.js';
import { order, useService } from './harness.js';

const world = useService((url) => [httpProduct('a', url, { identifier: 'phone' })], {
  ENCRYPTION_KEYS: randomBytes(32).toString('hex'),
});

const erase = (identifier: string, waitMs: number) =>
  eraseIdentifier(
    { idempotency: world.two.app.get(IdempotencyService), cache: world.two.app.get(ResultCache) },
    [identifier],
    waitMs,
  );

afterEach(async () => expect(await world.problems()).toEqual([]));

test('erases responses, steps and cache of every account, while keys stay spent and the ledger whole', async () => {
  const [first, second] = [await world.account(), await world.account()];
  const [erased, kept] = [order('+14155552671'), order('+14155552672')];
  await first.verify(erased, 'done');
  await first.verify(kept, 'kept');
  await second.verify(erased, 'cached');
  await world.whileLedgerRefuses(() => second.verify({ ...erased, fresh: true }, 'half'));
  const ledger = await world.database.query('SELECT * FROM ledger');

  expect(await world.json('erase', '(415) 555-2671', '--country', 'us')).toMatchObject({
    complete: true,
    cached_results: 1,
    keys: 3,
  });
  for (const answer of [
    await first.verify(erased, 'done'),
    await second.verify(erased, 'cached'),
    await second.verify({ ...erased, fresh: true }, 'half'),
  ]) {
    expect(answer.json).toMatchObject({ statusCode: 410, code: 'idempotency_response_erased' });
  }
  expect(await world.database.query('SELECT 1 FROM onceover_keys WHERE steps IS NOT NULL')).toEqual([]);
  expect(await world.database.query('SELECT * FROM ledger')).toEqual(ledger);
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
  expect(await erasing).toEqual({ running: 0, keys: 1, cachedResults: 1, unreadable: 0 });
  expect((await answer).json.charged).toBe('0.01');
  expect((await account.verify(order('+14155552673'), 'k')).status).toBe(410);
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
