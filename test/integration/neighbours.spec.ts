import type { EntityManager } from 'typeorm';
import type { Run } from '../../src/idempotency/core/run.js';
import { gate, until } from '../faults/wait.js';
import { finish, openSite, placeOrders, range } from './engines.js';

const MIB = 1024 * 1024;
const resumable = { resumable: true };

test.concurrent.each([
  [100, 90],
  [20, 18],
  [3, 3],
])('of a maxInFlight of %i, one tenant gets %i, and another still gets in', async (maxInFlight, share) => {
  const instance = await (await openSite()).direct({ maxInFlight });
  const admitted = async (scope: string, calls: number) => {
    const outcomes = await Promise.all(range(calls).map((index) => instance.ask(`k${index}`, { scope })));
    return outcomes.filter((outcome) => typeof outcome !== 'string');
  };
  expect(await admitted('greedy', 200)).toHaveLength(share);
  for (const scope of ['b', 'c']) {
    const [run] = await admitted(scope, 1);
    expect(await instance.ask('more', { scope: 'greedy' })).toBe('idempotency_store_unavailable');
    expect(await finish(run!)).toBe('commit');
  }
});

test.concurrent(
  "a tenant's slow onCommit holds up neither other tenants nor its own duplicates",
  async () => {
    const site = await openSite();
    const instance = await site.direct();
    let slow = gate();
    let waiting = 0;
    const write = async (manager: EntityManager, names: string[]) => {
      await placeOrders(manager, names);
      if (!names.some((name) => name.startsWith('slow'))) return;
      waiting++;
      await slow.opened;
    };
    const start = async (scope: string, key: string) => {
      const run = await instance.own(key, { scope });
      run.onCommit(write, `${scope} ${key}`);
      return run;
    };

    for (const round of range(2)) {
      const [held, ...others] = await Promise.all(
        ['slow', 'b', 'c'].map((scope) => start(scope, `k${round}`)),
      );
      slow = gate();
      const finishing = finish(held!);
      await until('the slow write', () => waiting > round);
      expect(await Promise.all(others.map((run) => finish(run)))).toEqual(['commit', 'commit']);
      if (round > 0) expect(await instance.ask(`k${round}`, { scope: 'slow' })).toBe('request_in_progress');
      expect(await site.orders()).not.toContain(`slow k${round}`);
      setTimeout(slow.open, 600);
      expect(await finishing).toBe('commit');
    }
    expect(waiting).toBe(2);
  },
);

test.concurrent('a large response on a slow link is sent once, and small ones pass it', async () => {
  const site = await openSite();
  const instance = await site.proxied({ maxResponseBytes: 7 * MIB });
  const body = 'x'.repeat(2 * MIB);
  const [large, small] = [await instance.own('large'), await instance.own('small', { scope: 'b' })];
  site.proxy.bytesPerSecond = MIB;
  const order: string[] = [];
  const finishing = finish(large, body).finally(() => order.push('large'));
  await until('the sending to start', () => site.proxy.bytesSent > MIB / 4);
  order.push(await finish(small));

  expect(await finishing).toBe('commit');
  expect(order).toEqual(['commit', 'large']);
  expect(site.proxy.bytesSent).toBeLessThan(4.5 * MIB);
  expect((await instance.ask('large')) === body).toBe(true);
});

test.concurrent("a small takeover does not wait for others' large steps", async () => {
  const site = await openSite();
  const instance = await site.direct();
  const sizes = [...range(6).map(() => MIB), 1];
  for (const [index, size] of sizes.entries()) {
    const run = await instance.own(`k${index}`, resumable);
    await run.step('fetch', () => 'x'.repeat(size));
    await finish(run, '', 500);
  }
  const order: number[] = [];
  await Promise.all(
    sizes.map(async (_, index) => {
      const run = (await instance.ask(`k${index}`, resumable)) as Run;
      order.push((await run.step('fetch', () => 'again')).length);
    }),
  );
  expect(order).toEqual(sizes.toReversed());
});

test.concurrent.each([
  ['transactional', { transactional: true }, undefined],
  ['with a key of version 0.1 to look for', {}, { key: Buffer.from('old'), fingerprint: Buffer.alloc(32) }],
])('a burst of events that cannot be sent again keeps to maxInFlight (%s)', async (_, mode, former) => {
  const instance = await (await openSite()).direct({ maxInFlight: 5 });
  const counts = { running: 0, most: 0, handled: 0 };
  await Promise.all(
    range(40).map(async (index) => {
      const run = await instance.own(`k${index}`, { ...mode, call: { lastChance: {}, former } });
      counts.most = Math.max(counts.most, ++counts.running);
      await instance.dataSource.query('DO 0');
      counts.running--;
      if ((await finish(run)) === 'commit') counts.handled++;
    }),
  );
  expect(counts.handled).toBe(40);
  expect(counts.most).toBeLessThanOrEqual(5);
});
