import { compare } from '../compare.js';
import { orders, startOrders } from '../orders.js';
import { installPeer } from '../peers.js';
import { startPostgres } from '../postgres.js';
import { reportEqual } from '../report.js';
import { countOf, type Rig } from '../rig.js';

const DRIZZLE = { 'drizzle-orm': '0.45.4' };

/** A data source works only with the SDK of its own release. */
const DBOS_4 = { '@dbos-inc/dbos-sdk': '4.27.6', '@dbos-inc/drizzle-datasource': '4.27.6', ...DRIZZLE };
const DBOS_5 = { '@dbos-inc/dbos-sdk': '5.3.0', ...DRIZZLE };

/** The handler of `writes` against DBOS. Its transaction is exactly once; its step repeats after some crashes. */
export async function dbos(rig: Rig): Promise<void> {
  const [four, five] = [installPeer('dbos-4', DBOS_4), installPeer('dbos-5', DBOS_5)];
  const postgres = await startPostgres(rig);
  for (const PLATFORM of ['express', 'fastify']) {
    const start = async (PROTECTION: string, PEER_PATH: string) => {
      const { url, countOf } = await postgres.database();
      const env = { PLATFORM, PROTECTION, PEER_PATH, POSTGRES_URL: url };
      return { ...(await rig.server('test/bench/apps/dbos.ts', env)), countOf };
    };
    const [unprotected, transaction, step, ours] = await Promise.all([
      start('none', five),
      start('transaction', four),
      start('step', five),
      startOrders(rig, 'transactional', PLATFORM, {}, 'writes'),
    ]);
    const title = `Two rows against DBOS, on ${PLATFORM} (statements and commits are MySQL's alone)`;
    const result = await compare(rig, title, {
      'PostgreSQL, unprotected': orders(unprotected),
      'DBOS 4 transaction': orders(transaction),
      'DBOS 5 step': orders(step),
      transactional: orders(ours),
    });
    result.ratio('transactional', 'DBOS 4 transaction', { least: 2.5 });
    result.ratio('transactional', 'DBOS 5 step');
    await Promise.all([unprotected, transaction, step, ours].map((server) => server.stop()));

    const check = async (what: string, count: (rows: string) => Promise<number>, records: string) =>
      reportEqual(
        `${what}, each with its two rows`,
        await Promise.all([records, 'orders', 'order_lines'].map(count)),
      );
    await check(
      'responses stored',
      (rows) => countOf(ours.database, rows),
      `onceover_keys WHERE state='completed'`,
    );
    for (const peer of [transaction, step])
      await check('workflows finished', peer.countOf, `dbos.workflow_status WHERE status='SUCCESS'`);
  }
}
