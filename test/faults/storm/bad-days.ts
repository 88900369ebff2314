import { setTimeout as sleep } from 'node:timers/promises';
import { createConnection, type Connection } from 'mysql2/promise';
import { send } from '../../support/http.js';
import { gate, until } from '../wait.js';
import { addBreach, type Breaches } from './breaches.js';
import { Call, type Callers } from './callers.js';
import type { Instance } from './instance.js';
import type { World } from './world.js';

const MAX_IN_FLIGHT = 20;

/** The answers that blame MySQL or the load. */
const UNSERVED = ['idempotency_store_unavailable', 'idempotency_commit_failed', 'internal_error'];

/**
 * An ordinary week under the storm's traffic, one fault at a time. Every process lives, so no key may be
 * unknown, and a quiet tenant must be served through each fault that leaves MySQL taking its writes.
 */
export async function runBadDays(world: World, callers: Callers, breaches: Breaches): Promise<string[]> {
  const { database, outside, leaseMs } = world;
  const [[quiet], smallShop] = await Promise.all([
    world.openAccounts([{ credit: '100000' }]),
    world.shop({ MAX_IN_FLIGHT: String(MAX_IN_FLIGHT) }),
  ]);
  let serial = 0;
  const verification = (key = `quiet-${serial++}`) =>
    new Call(key, [{ identifier: key, products: ['routed'] }], quiet);
  const purchase = (tenant: string, path: string, key = `${tenant}-${serial++}`) =>
    new Call(key, [{ name: key, variant: 'a' }], undefined, path, tenant);

  /** The fault lasts until this ends, so a tenant that it shuts out is refused every time. */
  async function demandService(newCall: () => Call = verification, instance?: Instance): Promise<void> {
    for (let calls = 0; calls < 3; calls++) {
      const call = newCall();
      for (let refusals = 0, tries = 1; call.answers.size === 0; tries++) {
        const { outcome } = await callers.once(call, undefined, instance);
        if ((UNSERVED.includes(outcome) && ++refusals === 3) || tries === 30)
          return addBreach(breaches, 'quiet tenant not served', call.key, outcome);
        if (call.answers.size === 0) await sleep(200);
      }
    }
  }

  async function whileHolding(statements: string[], meanwhile?: (session: Connection) => Promise<unknown>) {
    const session = await createConnection(database.url);
    try {
      for (const statement of statements) await session.query(statement);
      await Promise.all([sleep(2 * leaseMs), meanwhile?.(session)]);
    } finally {
      await session.end();
    }
  }

  const faults: Record<string, () => Promise<unknown>> = {
    'waiting DDL': async () => {
      let altering: Promise<unknown> | undefined;
      await whileHolding(['BEGIN', 'SELECT 1 FROM items LIMIT 1'], () => {
        altering = database.query(`ALTER TABLE items COMMENT='altered'`);
        return demandService();
      });
      await altering;
    },
    "a dump's read lock": () => whileHolding(['LOCK TABLES onceover_keys READ']),
    'a global read lock': () => whileHolding(['FLUSH TABLES WITH READ LOCK']),
    'a full disk': async () => {
      const events = ['INSERT', 'UPDATE'];
      for (const event of events)
        await database.query(`
          CREATE TRIGGER full_${event} BEFORE ${event} ON onceover_keys FOR EACH ROW
          SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO=1114`);
      await sleep(2 * leaseMs);
      for (const event of events) await database.query(`DROP TRIGGER full_${event}`);
    },
    'a locked account': () =>
      whileHolding(['BEGIN', `UPDATE accounts SET name='locked' WHERE id=${world.accounts[2]!.id}`], () =>
        demandService(),
      ),
    'a greedy tenant': async () => {
      const end = gate();
      outside.delay = ({ key }) => (key?.startsWith('greedy') ? end.opened : undefined);
      const flood = Array.from({ length: 2 * MAX_IN_FLIGHT }, () => purchase('greedy', '/bookings'));
      const outcomes: string[] = [];
      const sent = flood.map(async (call) =>
        outcomes.push((await callers.once(call, undefined, smallShop)).outcome),
      );
      await until('the flood to be refused', () => outcomes.includes('idempotency_store_unavailable'));
      await demandService(() => purchase('quiet', '/purchases'), smallShop);
      end.open();
      outside.delay = undefined;
      await Promise.all(sent);
      await Promise.all(flood.map((call) => callers.persist(call)));
    },
  };

  let watching = true;
  const watch = async () => {
    for (; watching; await sleep(250)) {
      const { status, text } = await send(`${callers.plainApps[0]!.life.url}/unknown`, { method: 'GET' });
      if (status === 200 && text !== '[]') addBreach(breaches, 'live owner called unknown', 'listed', text);
    }
  };
  const applyAll = async () => {
    for (const apply of Object.values(faults)) {
      await apply();
      await demandService();
    }
  };
  await Promise.all([watch(), applyAll().finally(() => (watching = false))]);
  for (const { key, refusals } of callers.calls)
    if (refusals.has('idempotency_outcome_unknown')) addBreach(breaches, 'live owner called unknown', key);
  await smallShop.stop('SIGTERM');
  return Object.keys(faults);
}
