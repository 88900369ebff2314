import type { TestDatabase } from '../../support/mysql.js';
import { compare } from '../compare.js';
import { copyKey } from '../fill.js';
import { drive, repeat } from '../load.js';
import { orders, startOrders } from '../orders.js';
import { report } from '../report.js';
import { countOf, type Rig } from '../rig.js';

/** In the order of their keys, which is quick, and with their expiries scattered over a day. */
function fill(database: TestDatabase, count: number): Promise<void> {
  const stride = Math.floor(2 ** 32 / count);
  return copyKey(database, count, {
    idempotency_key: `CONCAT(LOWER(LPAD(HEX(i * ${stride}), 8, '0')), '-0000-4000-8000-000000000000')`,
    expires_at: 'UTC_TIMESTAMP() + INTERVAL 1 DAY + INTERVAL CRC32(i) % 86400000 * 1000 MICROSECOND',
  });
}

/** Makes the oldest keys expire now. They are spread over the table, as random keys are. */
async function expire(database: TestDatabase, count: number): Promise<void> {
  await database.query(`
    UPDATE onceover_keys SET expires_at = expires_at - INTERVAL 10 DAY
    WHERE expires_at > UTC_TIMESTAMP() ORDER BY expires_at LIMIT ${count}`);
}

/** New keys with 5,000,000 stored against 500,000, while the sweep has a backlog. */
export async function scale(rig: Rig): Promise<void> {
  const start = async (count: number) => {
    const server = await startOrders(rig, 'onceover', 'fastify');
    console.log(`Storing ${count.toLocaleString('en-US')} keys.`);
    await repeat(orders(server).connect, 1);
    await fill(server.database, count);
    await drive(orders(server).connect, 64, 5 * rig.seconds);
    return server;
  };
  const small = await start(500_000);
  const large = await start(5_000_000);
  // Only the instance that is being measured runs, or its rival's sweep would take a share of the cores.
  const rates = { small: [] as number[], large: [] as number[], swept: [] as number[] };
  for (let round = 0; round < rig.rounds; round++) {
    for (const [name, server] of Object.entries({ small, large })) {
      process.kill(server.pid, 'SIGSTOP');
      await expire(server.database, 100_000);
      const backlog = () => countOf(server.database, 'onceover_keys WHERE expires_at <= UTC_TIMESTAMP()');
      const before = await backlog();
      process.kill(server.pid, 'SIGCONT');
      while ((await backlog()) === before);
      const from = await backlog();
      const sample = await drive(orders(server).connect, 64, rig.seconds);
      const left = await backlog();
      rates[name as 'small' | 'large'].push(sample.perSecond);
      if (server === large) rates.swept.push((from - left) / sample.calls);
      while ((await backlog()) > 0);
    }
  }
  report('new keys per second with 500,000 stored', rates.small);
  report('new keys per second with 5,000,000 stored', rates.large);
  report(
    '5,000,000 / 500,000',
    rates.large.map((rate, round) => rate / rates.small[round]!),
    { least: 0.75 },
  );
  report('keys swept / keys added', rates.swept, { least: 1 });
  await compare(rig, 'With nothing to sweep', { '500,000': orders(small), '5,000,000': orders(large) }).then(
    (result) => result.ratio('5,000,000', '500,000', { least: 0.75 }),
  );
}
