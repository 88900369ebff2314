// What apps keep in Redis beside a transactional handler: locks, jobs and caches.
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue, Worker } from 'bullmq';
import { Redis } from 'ioredis';
import { afterCommit, afterTransaction } from '../../src/index.js';
import { statusesOf, useBank } from '../library/bank.js';
import { fail } from '../library/shop.js';
import { startRedis, useServer } from '../support/brokers/servers.js';
import { eventually } from '../support/library-app.js';

const bank = useBank();
let redis: Redis, queue: Queue, worker: Worker;
const found: boolean[] = [];

afterAll(async () => {
  await Promise.all([queue.close(), worker.close()]);
  redis.disconnect();
});
const server = useServer(startRedis);
beforeAll(async () => {
  redis = new Redis({ host: '127.0.0.1', port: server.port, maxRetriesPerRequest: null });
  queue = new Queue('mail', { connection: redis });
  worker = new Worker('mail', async ({ name }) => found.push(await bank.notes.existsBy({ name })), {
    connection: redis,
  });
  await Promise.all([queue.waitUntilReady(), worker.waitUntilReady()]);
});

const now = (work) => work();

describe('a lock around read-and-debit', () => {
  const debit = (when) => async () => {
    while (!(await redis.set('lock', 'taken', 'NX'))) await sleep(2);
    try {
      const { balance } = await bank.accounts().findOneByOrFail({ id: 1 });
      if (balance < 100) fail(402);
      await bank.accounts().update(1, { balance: balance - 100 });
    } finally {
      await when(() => redis.del('lock'));
    }
  };

  it('is refused', () => bank.expectRefusal(debit(now), 'sent bytes to another system'));

  it('is right with afterTransaction', async () => {
    bank.script = debit(afterTransaction);
    const paid = statusesOf(await bank.crowd('/transactional', 20)).filter((status) => status === 201);
    expect([paid.length, await bank.balances(), bank.logged]).toEqual([10, [0, 1000], []]);
  });
});

describe('after a write', () => {
  it('clearing a cache is refused, and is right with afterCommit', async () => {
    const saveAndClear = (when) => () => bank.save('a').then(() => when(() => redis.del('cached')));
    await bank.expectRefusal(saveAndClear(now), 'sent bytes to another system');
    await redis.set('cached', 'old');
    expect([await bank.outcome(saveAndClear(afterCommit)), await redis.get('cached')]).toEqual([
      [201, ['a']],
      null,
    ]);
  });

  it('a BullMQ job is refused, and with afterCommit each job finds its row', async () => {
    const saveAndQueue = (when, name) =>
      bank.save(name).then(() => when(() => queue.add(name, {}).then(() => ({}))));
    await bank.expectRefusal(() => saveAndQueue(now, 'early'), 'sent bytes to another system');
    await eventually(() => found.length === 1);
    bank.script = (_execution, { name }) => saveAndQueue(afterCommit, name);
    expect(new Set(statusesOf(await bank.crowd('/transactional', 50)))).toEqual(new Set([201]));
    await eventually(() => found.length === 51);
    expect(found).toEqual([false, ...Array(50).fill(true)]);
  });
});
