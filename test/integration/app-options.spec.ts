import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { EntityManager } from 'typeorm';
import { sql } from '../../src/shared/mysql/sql.js';
import { finish, openSite, placeOrder } from './engines.js';

const asText = (field, next) => (/BLOB|STRING/.test(field.type) ? field.string() : next());

test.concurrent.each([
  ['typeCast', { extra: { typeCast: asText } }],
  ['resetOnRelease', { extra: { resetOnRelease: true } }],
  ['flags', { flags: ['-FOUND_ROWS'] }],
  ['numbers', { supportBigNumbers: false, bigNumberStrings: false, extra: { decimalNumbers: true } }],
  ['pool limits', { extra: { connectionLimit: 1, waitForConnections: false } }],
])("the app's %s does not reach our sessions", async (_, appOptions) => {
  const site = await openSite();
  const instance = await site.direct({}, appOptions);
  const first = await instance.own('k', { resumable: true });
  await first.step('pay', () => 'paid');
  await finish(first, '', 500);
  const second = await instance.own('k', { resumable: true });
  expect(await second.step('pay', () => 'again')).toBe('paid');
  expect(await finish(second)).toBe('commit');
  expect(await instance.ask('k', { resumable: true })).toBe('done');

  const { database } = instance.engine;
  expect(await database.write(sql`UPDATE onceover_keys SET attempt=attempt`)).toBe(1);
  expect(await database.rows(sql`SELECT @@lock_wait_timeout wait`)).toEqual([{ wait: '1' }]);
});

test.concurrent("a shared onCommit write still has the app's ways with values and rows", async () => {
  const site = await openSite();
  const instance = await site.direct({}, { extra: { typeCast: asText, namedPlaceholders: true } });
  const run = await instance.own('k');
  let read: unknown;
  run.onCommit(async (manager: EntityManager) => {
    read = await manager.query('SELECT CAST(:name AS BINARY) name', { name: 'text' } as never);
  }, 'item');
  expect(await finish(run)).toBe('commit');
  expect([read, await instance.ask('k')]).toEqual([[{ name: 'text' }], 'done']);
});

test.concurrent(
  'a server that refuses GET_LOCK is migrated, and a later boot does not ask for it',
  async () => {
    const site = await openSite();
    let asked = 0;
    const stream = () => {
      const socket = connect(site.options.socketPath!);
      const write = socket.write.bind(socket);
      socket.write = (bytes: Buffer, ...rest) => {
        const at = bytes.indexOf('GET_LOCK');
        if (at >= 0) asked += Math.sign(bytes.write('NOT_LOCK', at));
        return write(bytes, ...rest);
      };
      return socket;
    };
    for (const key of ['first boot', 'second boot'])
      expect(await finish(await (await site.direct({}, { extra: { stream } })).own(key))).toBe('commit');
    expect(asked).toBe(1);
  },
);

describe('under REPEATABLE READ, which MariaDB checks against the snapshot', () => {
  const appOptions = { isolationLevel: 'REPEATABLE READ' };

  test.concurrent('a transaction that outlasts a renewal of its lease commits', async () => {
    const site = await openSite();
    const instance = await site.direct({ leaseMs: 1000 }, appOptions);
    const slowly = (name: string) => async (manager: EntityManager) => {
      await manager.query('SELECT * FROM orders');
      await sleep(1200);
      return placeOrder(name)(manager);
    };
    const run = await instance.own('k', { resumable: true });
    await run.transaction('save', slowly('step'));
    run.onCommit(slowly('response'));
    expect(await finish(run)).toBe('commit');
    expect(await site.orders()).toEqual(['response', 'step']);
  });

  test.concurrent('a handler that swallows a conflict commits all of its writes or none', async () => {
    const site = await openSite();
    await site.query(`INSERT INTO orders VALUES (1, 'x')`);
    const run = await (await site.direct({}, appOptions)).own('k', { resumable: true });
    const saving = run.transaction('save', async (manager) => {
      await placeOrder('before')(manager);
      await manager.query('SELECT * FROM orders');
      await site.query(`UPDATE orders SET name='y' WHERE id=1`);
      await manager.query(`UPDATE orders SET name='z' WHERE id=1`).catch(() => undefined);
      await placeOrder('after')(manager).catch(() => undefined);
    });
    const saved = await saving.then(
      () => true,
      () => false,
    );
    const refuses =
      (await site.query(`SHOW VARIABLES WHERE Variable_name='innodb_snapshot_isolation' AND Value='ON'`))
        .length > 0;
    expect([saved, await site.orders()]).toEqual(refuses ? [false, ['y']] : [true, ['after', 'before', 'z']]);
  });
});
