import { randomUUID } from 'node:crypto';
import { until } from '../../faults/wait.js';
import { compare } from '../compare.js';
import { copyKey } from '../fill.js';
import { repeat } from '../load.js';
import { handlerRuns, orders, startOrders } from '../orders.js';
import { report, reportEqual } from '../report.js';
import { bytesPerRow, countOf, type Rig } from '../rig.js';

const POOL_BYTES = 32 * 2 ** 20;
const KEYS = 720_000;

/** The pool starts large, so that filling is quick, and shrinks by whole chunks. */
outgrown.mysqlArgs = [
  '--innodb-buffer-pool-size=768M',
  `--innodb-buffer-pool-chunk-size=${POOL_BYTES}`,
  '--loose-innodb-buffer-pool-instances=1',
];

/** It starts with the time, as a version 7 UUID does. */
const timeOrderedKey = () => Date.now().toString(16).padStart(12, '0') + randomUUID().slice(12);

/** New keys on a table 12 times the buffer pool, against an empty table on the same server. */
export async function outgrown(rig: Rig): Promise<void> {
  const empty = await startOrders(rig, 'onceover', 'fastify');
  const large = await startOrders(rig, 'onceover', 'fastify');
  const { database } = large;
  await repeat(orders(large).connect, 1);
  // In random order, so that pages are as full, and split as often, as in a table that traffic has filled.
  await copyKey(database, KEYS);
  const bytes = KEYS * (await bytesPerRow(database, 'onceover_keys'));
  await database.query(`SET GLOBAL innodb_buffer_pool_size=${POOL_BYTES}`);
  await until('the smaller pool', async () => {
    const [row] = await database.query(`SHOW GLOBAL STATUS LIKE 'Innodb_buffer_pool_resize_status'`);
    return String(row!.Value).startsWith('Completed');
  });
  const [server] = await database.query('SELECT @@innodb_flush_method method');

  // The other instance is paused, so that each does its own background work in its own time.
  const only = (running: typeof large, paused: typeof large) => {
    process.kill(paused.pid, 'SIGSTOP');
    process.kill(running.pid, 'SIGCONT');
  };
  rig.defer(() => [empty, large].map(({ pid }) => process.kill(pid, 'SIGCONT')));
  const emptied = async () => {
    only(empty, large);
    await empty.database.query('TRUNCATE onceover_keys');
  };
  for (const [kind, key] of Object.entries({ Random: randomUUID, 'Time-ordered': timeOrderedKey })) {
    const shot = () => ({ key: key() });
    const result = await compare(rig, `${kind} keys on a table that has outgrown the buffer pool`, {
      empty: { ...orders(empty, shot), prepare: emptied },
      large: { ...orders(large, shot), prepare: () => only(large, empty) },
    });
    result.ratio('large', 'empty', { least: 0.75 });
    report('pages read from disk for each key', result.median('large', 'pageReads'));
    report('pages written for each key', result.median('large', 'pageWrites'));
  }
  report(`table / buffer pool, with ${String(server!.method)}`, bytes / POOL_BYTES, { least: 12 });
  only(large, empty);
  reportEqual('responses stored, one for each handler run', [
    await handlerRuns(large),
    await countOf(
      database,
      `onceover_keys WHERE state='completed' AND expires_at>=(SELECT expires_at FROM model_key)`,
    ),
  ]);
}
