import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { legacySubject } from '../../src/cli/bulk/legacy-keys.js';
import { Eraser } from '../../src/service/admin/actions/eraser.js';
import { KeyActions } from '../../src/service/admin/actions/key-actions.js';
import { deriveKey, OnceoverClient } from '../../src/client/index.js';
import { isBulkKey, isLegacyBulkKey } from '../../src/shared/bulk-key.js';
import { IdempotencyService } from '../../src/index.js';
import { startReleased } from '../support/released.js';
import { ended, invocation, run, startBulk, UNATTENDED } from './command.js';
import { column, list, phones } from './files.js';
import { useService, verdict } from './service.js';

const { fixture, vendor, prepare, signalAfter } = await useService();

const startOld = (job, ...flags) => startReleased(...invocation(job, [...UNATTENDED, ...flags]));
const national = (count) => phones(count).map((number) => `(415) ${number.slice(5)}`);

test('a job that the released version began is finished with no second charge', async () => {
  const job = await prepare(list(national(200)));
  await signalAfter(startOld(job, '--country', 'US'), 100, 'SIGKILL');

  const result = await run(job, '--country', 'US');

  expect(result).toMatchObject({ code: 0, rows: { done: 200 } });
  expect(column(job, 'onceover_identifier')).toEqual(phones(200));
  expect([vendor.calls.length, await fixture.charges(job.account)]).toEqual([200, 200]);
  expect(await run(job, '--country', 'US')).toMatchObject({ replays: 200, spent: '0' });
});

test('after an erasure, a job that both versions have paid for keeps its other rows', async () => {
  const numbers = ['+14155550170', '+14155550171', '+14155550172'];
  const job = await prepare(list(numbers.slice(0, 2)));
  await ended(startOld(job));
  writeFileSync(job.file, list(numbers));
  expect(await run(job)).toMatchObject({ spent: '0.01' });

  await fixture.service.app.get(Eraser).erase('test', [numbers[0]!], 0);

  expect(await run(job)).toMatchObject({ spent: '0' });
  expect(column(job, 'onceover_status')).toEqual(['rejected', 'done', 'done']);
});

test('its answers replay without its record too, under every spelling that it paid for', async () => {
  const addresses = [
    'Ana@example.com',
    'ANA@example.com',
    ...phones(50).map((name) => `X${name}@example.com`),
  ];
  const job = await prepare(list(addresses), { products: ['mailbox'] });
  expect(await ended(startOld(job))).toMatchObject({ spent: '0.52' });

  expect(await run({ ...job, out: join(job.folder, 'other.csv') })).toMatchObject({
    replays: 52,
    spent: '0',
  });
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
  await ended(startOld(job));
  vendor.respond = ({ identifier }) => verdict(identifier === phones(1)[0] ? 'valid' : 'unknown');
  await ended(startOld(job, '--retry-inconclusive'));
  vendor.respond = () => verdict('valid');
  expect(await run(job, '--retry-inconclusive')).toMatchObject({ rows: { done: 2 } });
  expect(await run(job)).toMatchObject({ rows: { done: 2 }, spent: '0' });
  expect([vendor.calls.length, await fixture.charges(job.account)]).toEqual([5, 2]);

  const request = { identifier: phones(2)[1], products: ['line'] };
  const keys = [1, 2].map((round) => `bulk-${deriveKey('', round, request)}`);
  const inUse = async ({ url, apiKey }, json = { keys }) =>
    (await new OnceoverClient({ url, apiKey }).request('POST', '/v1/bulk/keys-in-use', { json })).body;
  expect([await inUse(job), await inUse(await prepare(''))]).toEqual([{ keys: [keys[0]] }, { keys: [] }]);
  await expect(inUse(job, { keys: ['order-7'] })).rejects.toMatchObject({ code: 'invalid_request' });
});

test('the keys of both versions are known as keys of bulk, and no others are', async () => {
  const job = await prepare(list(national(1)));
  await ended(startOld(job, '--country', 'US'));
  await run(job, '--country', 'US', '--fresh');
  await job.account.verify({ identifier: phones(1)[0], products: ['line'] }, 'bulk-order-7');

  const keys = (await fixture.service.app.get(IdempotencyService).list({ scope: String(job.account.id) }))
    .keys;

  expect(keys.filter(({ key }) => isBulkKey(String(key)))).toHaveLength(2);
  expect(keys.filter(({ key }) => isLegacyBulkKey(key))).toHaveLength(1);
  expect(keys).toHaveLength(3);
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
