import { setTimeout as sleep } from 'node:timers/promises';
import { createConnection } from 'mysql2/promise';
import type { Run } from '../../src/idempotency/core/run.js';
import { finish, openInstance, openSite, placeOrder, placeOrders, range } from '../integration/engines.js';
import { createDatabase, startMysql } from '../support/mysql.js';
import { apiCaller, startService, type TestService } from '../support/service.js';
import { print } from './storm/storm.js';
import { until } from './wait.js';

const MIB = 1024 * 1024;

async function write(manager, names: string[]) {
  await placeOrders(manager, names);
  if (names.includes('slow')) await sleep(2500);
}

test.each<[string, (run: Run) => Promise<unknown>]>([
  ['is idle', (run) => finish(run).then(() => sleep(1000))],
  ['stores 1 MiB responses', (run) => finish(run, 'x'.repeat(MIB))],
  [
    'has a 2.5 s onCommit',
    (run) => {
      run.onCommit(write, 'slow');
      return finish(run);
    },
  ],
])("while one tenant %s, others' median is under 100 ms", async (what, end) => {
  const instance = await (await openSite()).direct();
  const stopAt = performance.now() + 5000;
  const keepCalling = async (scope: string, caller: number, call: (run: Run) => Promise<unknown>) => {
    const timesMs: number[] = [];
    for (let start; (start = performance.now()) < stopAt; await sleep(20)) {
      await call(await instance.own(`${caller} ${timesMs.length}`, { scope }));
      timesMs.push(performance.now() - start);
    }
    return timesMs;
  };
  const noise = Promise.all(range(16).map((caller) => keepCalling('noisy', caller, end)));
  const quiet = range(8).map((caller) =>
    keepCalling(`quiet ${caller}`, caller, async (run) => {
      if (caller % 2) run.onCommit(write, 'quick');
      expect(await finish(run)).toBe('commit');
    }),
  );
  const medians = (await Promise.all(quiet)).map((ms) => ms.sort((a, b) => a - b)[ms.length >> 1]!);
  await noise;
  print(`One tenant ${what}: the worst median of eight others is ${Math.round(Math.max(...medians))} ms`);
  expect(Math.max(...medians)).toBeLessThan(100);
});

test('a 7 MiB response over a link of 2.5 MB/s is stored once', async () => {
  const site = await openSite();
  const instance = await site.proxied({ maxResponseBytes: 7 * MIB });
  site.proxy.bytesPerSecond = 2_500_000;
  expect(await finish(await instance.own('k'), 'x'.repeat(7 * MIB))).toBe('commit');
  expect(site.proxy.bytesSent).toBeLessThan(15 * MIB);
});

test('20 instances serve 100 calls a second within the stock 151 connections', async () => {
  const server = await startMysql({ args: ['--max-connections=151'] });
  const { url, name } = await createDatabase(server);
  const root = await createConnection(server.url('mysql'));
  const connections = async () =>
    ((await root.query('SHOW PROCESSLIST'))[0] as { db: string }[]).filter(({ db }) => db === name).length;
  const services: TestService[] = [];
  try {
    for (const _ of range(20)) services.push(await startService({ url }));
    const { apiKey } = await services[0]!.createAccount();
    const callers = services.map((service) => apiCaller(service.url, apiKey));
    const answers: Promise<{ status: number }>[] = [];
    let busy = 0;
    for (const start = performance.now(); answers.length < 1000; await sleep(10)) {
      while (answers.length < (performance.now() - start) / 10) {
        const body = { identifier: `a${answers.length}@example.com`, products: ['email.format'] };
        answers.push(callers[answers.length % 20]!.verify(body));
      }
      busy = Math.max(busy, await connections());
    }
    expect(new Set((await Promise.all(answers)).map(({ status }) => status))).toEqual(new Set([200]));
    await sleep(5000);
    await until('three connections each', async () => (await connections()) <= 60);
    print(`20 instances: at most ${busy} connections under load, and ${await connections()} when idle`);
  } finally {
    root.destroy();
    await Promise.all(services.map((service) => service.close()));
    await server.stop('SIGKILL');
  }
}, 300_000);

test('responses that a full tablespace refuses are written once there is room', async () => {
  const server = await startMysql({
    args: ['--innodb-file-per-table=0', '--innodb-data-file-path=ibdata1:12M:autoextend:max:24M'],
  });
  const { url, query } = await createDatabase(server);
  await query('CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(64) NOT NULL)');
  await query('CREATE TABLE filler (id INT AUTO_INCREMENT PRIMARY KEY, bytes MEDIUMBLOB)');
  const instance = await openInstance(url, {});
  try {
    const keys = range(21).map((index) => `k${String(index).padStart(2, '0')}`);
    const runs = await Promise.all(keys.map((key) => instance.own(key)));
    for (const [index, run] of runs.entries()) {
      if (index % 3 === 1) run.onCommit(placeOrders, keys[index]!);
      if (index % 3 === 2) run.onCommit(placeOrder(keys[index]!));
    }
    const fill = () => query(`INSERT INTO filler (bytes) VALUES (REPEAT('x', 100000))`);
    expect(
      await until('a full tablespace', () =>
        fill().then(
          () => 0,
          ({ errno }) => errno,
        ),
      ),
    ).toBe(1114);
    const body = 'x'.repeat(200_000);
    expect(await Promise.all(runs.map((run) => finish(run, body)))).toContain('idempotency_commit_failed');
    await sleep(3000);
    await query('DROP TABLE filler');

    for (const key of keys)
      await until(`the replay of ${key}`, async () => (await instance.ask(key)) === body);
    expect((await query('SELECT name FROM orders ORDER BY name')).map(({ name }) => name)).toEqual(
      keys.filter((_, index) => index % 3 > 0),
    );
  } finally {
    await instance.close();
    await server.stop('SIGKILL');
  }
}, 300_000);
