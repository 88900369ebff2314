import { randomBytes } from 'node:crypto';
import { fingerprint } from '../../src/idempotency/codec/fingerprint.js';
import { sha256 } from '../../src/shared/encryption/sha256.js';
import { finish, openSite } from './engines.js';

const HOUR_MS = 3_600_000;
const NUMBER = '+14155552671';
const [OLD, NEW] = [randomBytes(32), randomBytes(32)];

test('no stored hash can be made without the key, and equal payloads do not show as equal', async () => {
  const site = await openSite();
  const instance = await site.direct({ encryptionKeys: [OLD] });
  for (const key of ['one', 'two']) await finish(await instance.own(key, { payload: NUMBER }));
  await instance.engine.cache.set('p', NUMBER, 1, HOUR_MS);
  const rows = await site.query(
    'SELECT fingerprint hash FROM onceover_keys UNION ALL SELECT identifier_hash FROM onceover_results',
  );
  const hashes = [...rows.map(({ hash }) => hash), fingerprint(NUMBER), sha256(NUMBER)];
  expect(new Set(hashes.map((hash) => hash.subarray(-16).toString('hex'))).size).toBe(5);
});

test.each([
  ['reading a new key', { encryptionKeys: [OLD] }, { encryptionKeys: [OLD, NEW] }],
  ['writing with it', { encryptionKeys: [OLD, NEW] }, { encryptionKeys: [NEW, OLD] }],
  ['dropping the old key', { encryptionKeys: [NEW, OLD] }, { encryptionKeys: [NEW] }],
  ['requiring encryption', { encryptionKeys: [OLD] }, { encryptionKeys: [OLD], requireEncryption: true }],
])('instances before and after %s serve each other', async (_, before, after) => {
  const site = await openSite();
  const both = [await site.direct(before), await site.direct(after)];
  for (const [key, [writer, reader]] of Object.entries({ forth: both, back: both.toReversed() })) {
    const run = await writer.own(key, { resumable: true });
    expect(await reader.ask(key)).toBe('request_in_progress');
    await finish(run, 'failed', 500);
    await finish(await reader.own(key, { resumable: true }));
    expect(await writer.ask(key)).toBe('done');
    expect(await writer.ask(key, { payload: 'other' })).toBe('idempotency_conflict');

    await writer.engine.cache.set('p', NUMBER, key, HOUR_MS);
    expect(await reader.engine.cache.get('p', NUMBER)).toBe(key);
  }
  expect(await site.query('SELECT 1 FROM onceover_results')).toHaveLength(1);
});

test('plain records replay until they are refused, and then never run again', async () => {
  const site = await openSite();
  const plain = await site.direct();
  await finish(await plain.own('done'));
  await finish(await plain.own('half', { resumable: true }), 'failed', 500);
  await plain.engine.cache.set('p', NUMBER, 'plain', HOUR_MS);

  const lenient = await site.direct({ encryptionKeys: [OLD] });
  expect([await lenient.ask('done'), await lenient.engine.cache.get('p', NUMBER)]).toEqual(['done', 'plain']);

  const strict = await site.direct({ encryptionKeys: [OLD], requireEncryption: true });
  for (const key of ['done', 'half'])
    expect(await strict.ask(key, { resumable: true })).toBe('idempotency_record_unreadable');
  expect(await strict.engine.cache.get('p', NUMBER)).toBeUndefined();

  await finish(await strict.own('forged'));
  await site.query(`UPDATE onceover_keys SET response=? WHERE idempotency_key='forged'`, [
    Buffer.from('\0[200,{}]\nforged'),
  ]);
  expect(await strict.ask('forged')).toBe('idempotency_record_unreadable');
  await expect(site.direct({ requireEncryption: true })).rejects.toThrow('needs encryptionKeys');
});

test('delete reaches every form, and results under a missing key are counted', async () => {
  const site = await openSite();
  const caches = [];
  for (const encryptionKeys of [[], [OLD], [NEW], [NEW, OLD]])
    caches.push((await site.direct({ encryptionKeys })).engine.cache);
  for (const [index, cache] of caches.slice(0, 3).entries()) await cache.set(`p${index}`, NUMBER, 1, HOUR_MS);
  expect(await Promise.all(caches.map((cache) => cache.countUnreachable()))).toEqual([2, 1, 1, 0]);
  expect(await caches[3].delete(NUMBER)).toBe(3);
});
