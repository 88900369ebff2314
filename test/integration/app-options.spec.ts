import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { DataSource, type EntityManager } from 'typeorm';
import { siblingOf } from '../../src/shared/mysql/sibling.js';
import { sql } from '../../src/shared/mysql/sql.js';
import { until } from '../faults/wait.js';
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

test("our connections are made as the app's are, to its primary", () => {
  const how = { connectorPackage: 'mysql2', ssl: { ca: 'ca' } };
  const master = { socketPath: '/primary.sock', username: 'app', password: 'secret', database: 'shop' };
  const extra = { authPlugins: { mysql_clear_password: () => () => 'token' }, stream: () => undefined };
  const replication = { master, slaves: [{ socketPath: '/replica.sock' }] };
  const { options } = siblingOf(new DataSource({ type: 'mysql', ...how, replication, extra }), {});
  expect(options).toMatchObject({ ...how, ...master, extra });
  expect(options).not.toHaveProperty('replication');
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

test.concurrent('a boot whose wait for the migration lock is cut short migrates nothing', async () => {
  const site = await openSite();
  await site.lock(`DO GET_LOCK(CONCAT('onceover:', LEFT(SHA2(DATABASE(), 256), 40)), 0)`);
  const booting = site.direct().catch(() => 'failed');
  const waiter = await until('the wait', async () =>
    (await site.query('SHOW PROCESSLIST')).find(
      ({ db, Info }) => db === site.name && String(Info).includes('GET_LOCK'),
    ),
  );
  await site.query(`KILL QUERY ${Number(waiter.Id)}`);
  expect((await booting) === 'failed').toBe(true);
  expect((await site.query('SHOW TABLES')).flatMap(Object.values)).toEqual(['orders']);
});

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
    const run = await (
      await site.direct({ strictTransactions: false }, appOptions)
    ).own('k', { resumable: true });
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
