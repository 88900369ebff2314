import { createConnection } from 'mysql2/promise';
import type { LocalMysql } from '../../src/cli/local-mysql/local-mysql.js';
import { MysqlProxy } from '../faults/proxy.js';
import { until } from '../faults/wait.js';
import { startMysql } from '../support/mysql.js';
import { finish, openInstance, placeOrder, type Instance } from './engines.js';

let servers: LocalMysql[];
let proxy: MysqlProxy;
let instance: Instance;

async function execute(server: LocalMysql, statements: string): Promise<unknown> {
  const connection = await createConnection({ uri: server.url('app'), multipleStatements: true });
  return (await connection.query(statements).finally(() => connection.end()))[0];
}

/** The address moves to the other server. Open connections stay where they are, now read-only. */
async function swapPrimary(): Promise<LocalMysql> {
  const [primary, demoted] = servers.reverse() as [LocalMysql, LocalMysql];
  await execute(primary, 'SET GLOBAL read_only=OFF');
  proxy.upstream = { path: primary.socketPath };
  await execute(demoted, 'SET GLOBAL read_only=ON');
  return primary;
}

beforeAll(async () => {
  servers = await Promise.all([startMysql(), startMysql()]);
  for (const [index, server] of servers.entries()) {
    const direct = await openInstance(await server.database('app'), {});
    await direct.engine.cache.set('p', 'server', server.socketPath, 3_600_000);
    await direct.close();
    await execute(
      server,
      `CREATE USER app@localhost; GRANT ALL ON app.* TO app@localhost; CREATE TABLE orders (name TEXT); SET GLOBAL read_only=${index}`,
    );
  }
  proxy = await MysqlProxy.start({ path: servers[0]!.socketPath });
  instance = await openInstance(proxy.url('app').replace('root@', 'app@'), {});
}, 180_000);

afterAll(async () => {
  await instance.close();
  await Promise.all([proxy.close(), ...servers.map((server) => server.stop('SIGKILL'))]);
});

test("writes leave a demoted primary: ours unseen, and the app's after one failed attempt", async () => {
  const first = await instance.own('k', { resumable: true });
  await first.transaction('open a connection', (manager) => manager.query('DO 0'));
  const primary = await swapPrimary();
  await expect(first.transaction('save', placeOrder('once'))).rejects.toThrow('read-only');
  await finish(first, '', 500);

  const second = await instance.own('k', { resumable: true });
  await second.transaction('save', placeOrder('once'));
  expect(await finish(second)).toBe('commit');
  expect(await execute(primary, 'SELECT name FROM orders')).toEqual([{ name: 'once' }]);
});

test('an instance that only reads leaves a demoted primary too', async () => {
  const readsFrom = ({ socketPath }: LocalMysql) =>
    until('reads to move', async () => (await instance.engine.cache.get('p', 'server')) === socketPath);
  await readsFrom(servers[0]!);
  expect(await readsFrom(await swapPrimary())).toBe(true);
});

test('with no primary at all, the database is not ready and new keys get a 503', async () => {
  await execute(servers[0]!, 'SET GLOBAL read_only=ON');
  const [ping, outcome] = await Promise.all([
    instance.engine.database.ping().catch(String),
    instance.ask('new'),
  ]);
  expect([ping, outcome]).toEqual([
    expect.stringContaining('MySQL is unavailable'),
    'idempotency_store_unavailable',
  ]);
  await execute(servers[0]!, 'SET GLOBAL read_only=OFF');
});

test('calls that a read-only server has refused leave no work behind', async () => {
  const refused = await openInstance(proxy.url('app').replace('root@', 'app@'), { leaseMs: 1000 });
  await finish(await refused.own('failed', { resumable: true }), '', 500);
  await execute(servers[0]!, 'SET GLOBAL read_only=ON');
  for (const key of ['failed', 'another'])
    expect(await refused.ask(key, { resumable: true })).toBe('idempotency_store_unavailable');
  await until(
    'no work to be left',
    () => [...Reflect.get(refused.engine.pending, 'works')].length === 0,
    5000,
  );
  await refused.close();
});
