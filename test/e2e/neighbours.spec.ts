import { setTimeout as sleep } from 'node:timers/promises';
import { jest } from '@jest/globals';
import { Logger } from '@nestjs/common';
import { createConnection } from 'mysql2/promise';
import { until } from '../faults/wait.js';
import { httpProduct } from '../support/service.js';
import { order, twoProducts, useService } from './harness.js';

const world = useService((url) => [
  ...twoProducts(url),
  httpProduct('narrow', url, {}, { concurrency: 1, queue: 6, timeout_ms: 30_000 }),
]);

const times = <T>(length: number, make: (index: number) => T) =>
  Array.from({ length }, (_, index) => make(index));

test('an open UPDATE of one account holds up that account alone, and the log names it', async () => {
  const [locked, other] = [await world.account(), await world.account()];
  const [warn, error] = [jest.spyOn(Logger.prototype, 'warn'), jest.spyOn(Logger.prototype, 'error')];
  const resume = world.pauseVendor();
  const underWay = [locked, other].map((account) =>
    account.verify(order(`under way ${account.id}`), 'early'),
  );
  await until('both calls to reach the vendor', () => world.vendor.calls.length === 2);
  const session = await createConnection(world.database.url);
  try {
    await session.query('BEGIN');
    await session.query(`UPDATE accounts SET name='renamed' WHERE id=?`, [locked.id]);
    resume();
    expect((await underWay[1]!).status).toBe(200);
    for (const round of [1, 2]) {
      const calls = (account) => Promise.all(times(5, (index) => account.verify(order(`${round} ${index}`))));
      const answers = await Promise.all([calls(locked), calls(other)]);
      expect(answers.map((some) => some.map(({ status }) => status))).toEqual([
        times(5, () => 503),
        times(5, () => 200),
      ]);
    }
  } finally {
    await session.end();
  }
  await underWay[0];
  await until('the held charge', async () => (await locked.charges()).length === 1);
  expect(warn.mock.calls.filter(([line]) => String(line).startsWith('Account'))).toEqual([
    [expect.stringContaining(`Account ${locked.id} is locked`)],
  ]);
  expect(error.mock.calls).toEqual([]);
  jest.restoreAllMocks();
  expect(await world.problems()).toEqual([]);
});

test('accounts take turns at a vendor, even when one has filled its queue', async () => {
  const [bulk, quiet] = [await world.account(), await world.account()];
  const asked = world.vendor.calls.length;
  const resume = world.pauseVendor();
  const statuses: number[] = [];
  const job = times(9, async (index) =>
    statuses.push((await bulk.verify(order(`bulk ${index}`, 'narrow'))).status),
  );
  await until('the queue to overflow', () => statuses.length === 2);
  const single = quiet.verify(order('quiet', 'narrow'));
  await until('the job to give up a place', () => statuses.length === 3);
  resume();

  expect((await single).status).toBe(200);
  await Promise.all(job);
  expect(statuses).toEqual([...times(3, () => 503), ...times(6, () => 200)]);
  expect(world.vendor.calls.slice(asked).findIndex(({ identifier }) => identifier === 'quiet')).toBe(2);
  expect((await bulk.balance()).held).toBe('0');
});

test('after a limit is lowered under load, there is room when Retry-After says', async () => {
  const account = await world.account({ credit: '1000000' });
  await account.verify(order('cached'));
  let loading = true;
  let refusal: Awaited<ReturnType<typeof account.verify>> | undefined;
  const callers = times(40, async () => {
    while (loading) {
      const answer = await account.verify(order('cached'));
      if (answer.status === 429) [refusal, loading] = [answer, false];
    }
  });
  await until('the load', async () => (await account.keys()) > 100);
  await world.database.query('UPDATE accounts SET rate_limit=1 WHERE id=?', [account.id]);
  await Promise.all(callers);
  await sleep(1000 * Number(refusal!.headers['retry-after']) + 50);
  expect((await account.verify(order('cached'))).status).toBe(200);
});
