import { writeFileSync } from 'node:fs';
import { legacySubject } from '../../src/cli/bulk/keys.js';
import { KeyActions } from '../../src/service/admin/actions/key-actions.js';
import { IdempotencyService } from '../../src/index.js';
import { LAST_RELEASE, startReleased } from '../support/released.js';
import { httpProduct, productsFile } from '../support/service.js';
import { ended, invocation, run, startBulk, UNATTENDED } from './command.js';
import { column, list, phones } from './files.js';
import { useService, verdict } from './service.js';

const { fixture, vendor, prepare, signalAfter } = await useService();

// The released commands call the service of the last release, which runs beside this one as in a rolling deploy.
const PRODUCTS_FILE = productsFile([
  httpProduct('line', vendor.url, { identifier: 'phone', cache_ttl_s: 0 }),
]);
const oldService = startReleased(
  ['serve'],
  { DATABASE_URL: fixture.database.url, PORT: '0', PRODUCTS_FILE },
  LAST_RELEASE,
);
const [url] = await oldService.waitFor(/http:\/\/127\.0\.0\.1:\d+/);
afterAll(() => oldService.stop());

const startOld = (release, job, ...flags) =>
  startReleased(...invocation({ ...job, url }, [...UNATTENDED, ...flags]), release);
const national = (count) => phones(count).map((number) => `(415) ${number.slice(5)}`);

test.each(['0.1', '0.2'])(
  'a job that version %s began is finished with no second charge',
  async (release) => {
    const job = await prepare(list(national(200)));
    await signalAfter(startOld(release, job, '--country', 'US'), 100, 'SIGKILL');

    const result = await run(job, '--country', 'US');

    expect(result).toMatchObject({ code: 0, rows: { done: 200 } });
    expect(column(job, 'onceover_identifier')).toEqual(phones(200));
    expect([vendor.calls.length, await fixture.charges(job.account)]).toEqual([200, 200]);
    expect(await run(job, '--country', 'US')).toMatchObject({ replays: 200, spent: '0' });
  },
);

test('a job that 0.2 began is finished through a service of 0.2 with no second charge', async () => {
  const job = await prepare(list(national(20)));
  await signalAfter(startOld('0.2', job, '--country', 'US', '--concurrency', '1'), 10, 'SIGKILL');

  expect(await run({ ...job, url }, '--country', 'US')).toMatchObject({ code: 0, rows: { done: 20 } });
  expect([vendor.calls.length, await fixture.charges(job.account)]).toEqual([20, 20]);
});

test('a job that both releases have paid for pays only for its new row, under a key with the secret', async () => {
  const job = await prepare(list(national(2)));
  await ended(startOld('0.1', job, '--country', 'US'));
  writeFileSync(job.file, list(national(4)));
  expect(await signalAfter(startOld('0.2', job, '--country', 'US'), 2, 'SIGKILL')).toMatchObject({
    code: null,
  });
  writeFileSync(job.file, list(national(5)));

  expect(await run(job, '--country', 'US')).toMatchObject({ code: 0, rows: { done: 5 }, spent: '0.01' });
  expect(await fixture.charges(job.account)).toBe(5);
  const { keys } = await fixture.service.app.get(IdempotencyService).list({ scope: job.account.id });
  expect([keys.length, keys.filter(({ key }) => key.startsWith('bulk-v2-')).length]).toEqual([5, 3]);
});

test('a job that 0.2 began with the answers of another job of 0.1 still replays them', async () => {
  const first = await prepare(list(national(40)));
  await ended(startOld('0.1', first, '--country', 'US'));
  writeFileSync(first.file, list(national(42)));
  const job = { ...first, out: `${first.folder}/other.csv` };
  await signalAfter(startOld('0.2', job, '--country', 'US'), 1, 'SIGKILL');

  expect(await run(job, '--country', 'US')).toMatchObject({ code: 0, rows: { done: 42 } });
  expect([vendor.calls.length, await fixture.charges(job.account)]).toEqual([42, 42]);
});

test("a row's stored key cannot be made from its identifier, and outlasts a change of API key", async () => {
  const content = list(phones(40));
  const [job, otherJob] = [await prepare(content), await prepare(content)];
  await signalAfter(startBulk(job, [...UNATTENDED, '--concurrency', '2']), 10, 'SIGINT');
  const { api_key: apiKey } = await fixture.service.app.get(KeyActions).issue('test', String(job.account.id));
  expect(await run({ ...job, apiKey })).toMatchObject({ code: 0, rows: { done: 40 } });
  expect(await fixture.charges(job.account)).toBe(40);

  await run(otherJob);
  const keysOf = async ({ account }) =>
    (await fixture.service.app.get(IdempotencyService).list({ scope: account.id })).keys.map(
      ({ key }) => key,
    );
  expect(new Set([...(await keysOf(job)), ...(await keysOf(otherJob))]).size).toBe(80);
});

test('a new job writes no key without the secret, not even for a moment', async () => {
  const job = await prepare(list(national(3)));
  const { database } = fixture;
  await database.query('CREATE TABLE seen_keys (scope VARBINARY(191))');
  await database.query(
    'CREATE TRIGGER see_keys AFTER INSERT ON onceover_keys FOR EACH ROW INSERT INTO seen_keys VALUES (NEW.scope)',
  );
  expect(await run(job, '--country', 'US')).toMatchObject({ rows: { done: 3 } });
  await database.query('DROP TRIGGER see_keys');
  expect(await database.query('SELECT 1 FROM seen_keys')).toHaveLength(3);
});

test('a row of the released version is asked again under a key with the secret, and its own retries replay', async () => {
  const job = await prepare(list(phones(2)));
  vendor.respond = () => verdict('unknown');
  await ended(startOld('0.1', job));
  vendor.respond = ({ identifier }) => verdict(identifier === phones(1)[0] ? 'valid' : 'unknown');
  await ended(startOld('0.1', job, '--retry-inconclusive'));
  vendor.respond = () => verdict('valid');
  expect(await run(job, '--retry-inconclusive')).toMatchObject({ rows: { done: 2 } });
  expect(await run(job)).toMatchObject({ rows: { done: 2 }, spent: '0' });
  expect([vendor.calls.length, await fixture.charges(job.account)]).toEqual([5, 2]);
});

test.each([
  ['phone', '+1 415 555 2671', 'US', false],
  ['phone', '(+44) 20 7946 0958', 'US', false],
  ['phone', '(415) 555-2671', 'US', true],
  ['phone', '0011 44 20 7946 0958', 'AU', true],
  ['vat', 'DE 136695976', 'NL', false],
  ['vat', 'ATU13585627', 'NL', false],
  ['vat', '136695976', 'DE', true],
  ['vat', 'VAT 136695976', 'DE', true],
  ['vat', 'USt-IdNr.: 136695976', 'DE', true],
  ['vat', 'NIF 12345678Z', 'ES', true],
  ['vat', 'AB123456789', 'FR', true],
  ['email', 'ann@example.com', 'US', false],
])('the %s %j with --country %s had the country in its key: %p', (kind, identifier, country, expected) => {
  expect(legacySubject(kind, identifier, country).country === country).toBe(expected);
});
