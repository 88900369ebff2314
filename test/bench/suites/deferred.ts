import { setTimeout as sleep } from 'node:timers/promises';
import { send } from '../../support/http.js';
import { compare, overHttp } from '../compare.js';
import { drive, repeat, type Sample } from '../load.js';
import { ORDER, ORDERS_TABLE } from '../orders.js';
import { report, reportEqual } from '../report.js';
import { countOf, memoryMb, peakMemoryMb, type Rig, type Server } from '../rig.js';

const APP = 'test/bench/apps/deferred.ts';

const route = (server: Server, path: string, connections?: number) =>
  overHttp(server, { path, next: () => ({ body: ORDER }), status: 201, marker: 'created' }, connections);

async function start(rig: Rig, env = {}) {
  const database = await rig.database();
  await database.query(ORDERS_TABLE);
  return { database, server: await rig.server(APP, { DATABASE_URL: database.url, ...env }) };
}

async function cost(rig: Rig): Promise<void> {
  const { server } = await start(rig);
  const result = await compare(rig, 'A transactional sign-up with a deferred call', {
    'without it': route(server, '/silent'),
    'with it': route(server, '/greeted'),
    'without it, one caller': route(server, '/silent', 1),
    'with it, one caller': route(server, '/greeted', 1),
  });
  result.ratio('with it', 'without it');
  result.ratio('with it, one caller', 'without it, one caller', undefined, 'medianMs');
  await drive(route(server, '/timed').connect, 1, rig.seconds);
  const delays = (await send(`${server.url}/delays`, { method: 'GET' })).json;
  report('ms from the commit to the call', delays, { most: 10 });
  await server.stop();
}

/** The backlog has 50,000 calls for each second of `--seconds`, and at most 100,000. */
async function backlog(rig: Rig): Promise<void> {
  const thousands = Math.min(100, Math.ceil(50 * rig.seconds));
  console.log(`\nA backlog of ${thousands},000 deferred calls, beside one caller of an undecorated route`);
  const { database, server: paused } = await start(rig, { PAUSED: 'yes' });
  await repeat(route(paused, '/thousand').connect, thousands);
  await paused.stop();
  await database.query(
    'UPDATE onceover_recoveries SET run_at=UTC_TIMESTAMP(3) WHERE run_at>UTC_TIMESTAMP(3)',
  );

  const server = await rig.server(APP, { DATABASE_URL: database.url });
  const [begin, bootMb] = [performance.now(), memoryMb(server.pid)];
  const samples: Sample[] = [];
  // The caller rests for most of each second, so that it does not take the cores from the backlog.
  for (; (await database.query('SELECT 1 FROM onceover_recoveries LIMIT 1')).length > 0; await sleep(800))
    samples.push(await drive(route(server, '/bare').connect, 1, 0.2));
  report('calls per second', (thousands * 1e6) / (performance.now() - begin));
  reportEqual('calls, each with one row', [thousands * 1000, await countOf(database, 'orders')]);
  for (const field of ['medianMs', 'p99Ms'] as const)
    report(
      `the live route's ${field}`,
      samples.map((sample) => sample[field]),
    );
  report('MB at boot', bootMb);
  report('MB at the peak', peakMemoryMb(server.pid));
}

export async function deferred(rig: Rig): Promise<void> {
  await cost(rig);
  await backlog(rig);
}
