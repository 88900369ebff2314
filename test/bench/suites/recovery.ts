import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../faults/wait.js';
import { overHttp } from '../compare.js';
import { repeat } from '../load.js';
import { ORDER, ORDERS_TABLE } from '../orders.js';
import { report, reportEqual } from '../report.js';
import { countOf, type Rig } from '../rig.js';

const APP = 'test/bench/apps/recovery.ts';

/** Seconds from the start of an instance until it has finished `calls` calls that an outage left unfinished. */
async function recover(rig: Rig, calls: number): Promise<number> {
  const database = await rig.database();
  await database.query(ORDERS_TABLE);
  const failing = await rig.server(APP, { DATABASE_URL: database.url, OUTAGE: 'yes' });
  const target = { path: '/orders', next: () => ({ body: ORDER }), status: 502, marker: 'outage' };
  await repeat(overHttp(failing, target).connect, calls);
  // Callers have two seconds to come back.
  await Promise.all([failing.stop(), sleep(1000)]);

  const server = await rig.server(APP, { DATABASE_URL: database.url });
  const start = performance.now();
  const isDone = async () => (await countOf(database, `onceover_recoveries WHERE state='pending'`)) === 0;
  await until('the backlog', async () => (await isDone()) || sleep(75), 600_000);
  const seconds = (performance.now() - start) / 1000;
  await server.stop();
  const done = await countOf(database, `onceover_recoveries WHERE state='done' AND tries=1`);
  reportEqual('calls recovered, each with one row', [calls, done, await countOf(database, 'orders')]);
  return seconds;
}

export async function recovery(rig: Rig): Promise<void> {
  console.log('\nA backlog of recoverable calls');
  const sizes = [200, 2000].map((perSecond) => ({
    calls: Math.ceil(perSecond * rig.seconds),
    times: [] as number[],
  }));
  for (let round = 0; round < rig.rounds; round++)
    for (const { calls, times } of sizes) times.push(await recover(rig, calls));
  for (const { calls, times } of sizes) report(`seconds to recover ${calls} calls`, times);
}
