import { setTimeout as sleep } from 'node:timers/promises';
import { createConnection } from 'mysql2/promise';
import { DataSource } from 'typeorm';
import { ApiKey } from '../../src/service/accounts/api-key.entity.js';
import { sql } from '../../src/shared/mysql/sql.js';
import { sweep } from '../../src/shared/mysql/sweep.js';
import { dataSourceOptions, migrateService } from '../../src/service/platform/schema.js';
import { finish, openSite, range } from './engines.js';

test('keys and scopes that a collation would merge are separate records', async () => {
  const instance = await (await openSite()).direct();
  const names = ['Key-A', 'key-a', 'k', 'k ', 'k\0', 'é', 'e', 'e\u0301', 'ß', 'ss', '😀', '😁', "'\\"];
  const pairs = names.flatMap((scope) => names.map((key) => ({ scope, key })));
  const runAll = (result: (index: number) => number) =>
    Promise.all(
      pairs.map((pair, index) => instance.operator.run({ ...pair, payload: 'same' }, () => result(index))),
    );
  expect(await runAll((index) => index)).toEqual(range(pairs.length));
  expect(await runAll(() => -1)).toEqual(range(pairs.length));
});

test('an over-long key or scope is refused, never cut to one that exists', async () => {
  const site = await openSite();
  const instance = await site.direct();
  const longest = `${'é'.repeat(95)}a`;
  await finish(await instance.own(longest, { scope: longest }));
  expect(await instance.ask(longest, { scope: longest })).toBe('done');
  expect(await instance.ask(`${longest}b`, { scope: longest })).toBe('idempotency_key_invalid');
  expect(await instance.ask(longest, { scope: `${longest}b` })).toBe('idempotency_scope_invalid');
  expect(await site.query('SELECT LENGTH(scope) s, LENGTH(idempotency_key) k FROM onceover_keys')).toEqual([
    { s: 191, k: 191 },
  ]);
});

test('of three inserts of one key, the first rolls back and one of the others wins', async () => {
  const site = await openSite();
  const instances = [await site.direct(), await site.direct()];
  const first = await createConnection(site.url);
  try {
    for (const key of ['a', 'b', 'c', 'd', 'e']) {
      await first.beginTransaction();
      await first.query(
        `INSERT INTO onceover_keys (scope, idempotency_key, fingerprint, execution_id, owner, resumable, created_at, lease_until, expires_at)
         VALUES ('a', ?, '', '', '', 0, NOW(), NOW(), NOW())`,
        [key],
      );
      const asking = Promise.all(instances.map((instance) => instance.ask(key)));
      await site.waitForStatements('INSERT IGNORE', 2);
      await first.rollback();
      expect((await asking).filter((outcome) => outcome !== 'request_in_progress')).toMatchObject([
        { attempt: 1 },
      ]);
    }
  } finally {
    await first.end();
  }
});

test('identical claims, in one batch and across instances, have one owner', async () => {
  const site = await openSite();
  const instances = [await site.direct(), await site.direct(), await site.direct()];
  const asks = range(100).flatMap((key) => range(6).map((copy) => instances[copy % 3]!.ask(`k${key}`)));
  const owned = (await Promise.all(asks)).filter((outcome) => outcome !== 'request_in_progress');
  expect(owned.map((attempt) => String(typeof attempt === 'string' ? attempt : attempt.key))).toEqual(
    range(100).map((key) => `k${key}`),
  );
});

test('sweeps beside traffic on the same keys fail no caller and take no running key', async () => {
  const site = await openSite();
  const instances = [await site.direct(), await site.direct()];
  await finish(await instances[0]!.own('kept'));
  let busy = true;
  const sweeping = instances.map(async ({ engine }) => {
    while (busy) await sweep(engine.database, engine.table.sweep);
  });

  const endings = await Promise.all(
    range(100).map(async (caller) => {
      const seen = new Set<string>();
      for (const round of range(20)) {
        const outcome = await instances[caller % 2]!.ask(`k${(caller * 7 + round) % 150}`, {
          retentionMs: 1,
        });
        seen.add(typeof outcome === 'string' ? outcome : await finish(outcome));
      }
      return [...seen];
    }),
  );
  busy = false;
  await Promise.all(sweeping);

  expect(endings.flat()).toContain('commit');
  expect(
    endings.flat().filter((ending) => !['commit', 'done', 'request_in_progress'].includes(ending)),
  ).toEqual([]);
  await sleep(5);
  await sweep(instances[0]!.engine.database, instances[0]!.engine.table.sweep);
  expect(await site.query('SELECT idempotency_key k FROM onceover_keys')).toEqual([
    { k: Buffer.from('kept') },
  ]);
  expect(instances.flatMap(({ logged }) => logged)).toEqual([]);
});

test('an undefined in a condition is an error, in our statements and in TypeORM', async () => {
  expect(() => sql`SELECT 1 WHERE id=${undefined as never}`).toThrow('type undefined');
  expect(() => sql`SELECT 1 WHERE id IN (${[1, NaN]})`).toThrow(TypeError);

  const site = await openSite();
  await migrateService(site.options);
  const dataSource = await new DataSource(dataSourceOptions(site.options)).initialize();
  const finding = dataSource.manager.findOneBy(ApiKey, { accountId: undefined });
  await expect(finding.finally(() => dataSource.destroy())).rejects.toThrow(/undefined/i);
});
