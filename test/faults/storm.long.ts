import { setTimeout as sleep } from 'node:timers/promises';
import type { Defect } from './apps/patched-service.js';
import { check } from './storm/checker.js';
import { chooseSeed, LEASE_MS, print, runStorm } from './storm/storm.js';
import { Traffic } from './storm/traffic.js';
import { createWorld } from './storm/world.js';

test('100,000 keys and 100 faults break no promise', async () => {
  const report = await runStorm({ keys: 100_000, faults: 100, concurrency: 600, calmMs: 3000 });
  print(`Storm: ${JSON.stringify(report, null, 2)}`);
  expect({ seed: report.seed, ...report.breaches }).toEqual({ seed: report.seed });
  expect(report.transactionalKeys).toBeGreaterThan(33_000);
  expect(report.leftBehind.recoveredInMs).toBeLessThan(LEASE_MS + 10_000);
}, 1_800_000);

test.each<Defect>(['no fencing', 'the charge outside the commit'])(
  'a short storm finds double charges in a service with %s',
  async (defect) => {
    const { breaches } = await runStorm({ keys: 3000, faults: 12, concurrency: 100, calmMs: 1000, defect });
    print(
      `Storm with ${defect}: ${Object.entries(breaches)
        .map(([name, { count }]) => `${count} ${name}`)
        .join(', ')}`,
    );
    expect(breaches).toHaveProperty(['double charge']);
  },
  480_000,
);

test.each([2000, 15_000])(
  'under load, a retry after kill -9 succeeds within a lease of %i ms plus 2 s',
  async (leaseMs) => {
    const world = await createWorld({ leaseMs });
    world.outside.delay = () => sleep(50);
    const traffic = await Traffic.start(world, { seed: chooseSeed('Recovery'), concurrency: 100 });
    try {
      for (const service of traffic.callers.services) {
        await sleep(2000);
        await service.restart('SIGKILL');
      }
      await traffic.finish();
      // Calls that also wait on the rate limit or a rival payload, or that are not retried, would time those instead.
      const waitsMs = [...traffic.callers.calls]
        .filter(
          ({ account, payloads, neverRetries }) =>
            !neverRetries && payloads.length === 1 && world.accounts.indexOf(account!) >= 2,
        )
        .flatMap(({ doubts: [doubt], answeredAt }) =>
          doubt?.life.endedAt ? answeredAt! - doubt.life.endedAt : [],
        );
      const slowestMs = Math.round(Math.max(...waitsMs));
      print(`Recovery: ${JSON.stringify({ leaseMs, interrupted: waitsMs.length, slowestMs })}`);
      expect(slowestMs).toBeGreaterThan(leaseMs / 2);
      expect(slowestMs).toBeLessThan(leaseMs + 2000);
      expect(await check(world, traffic.callers)).toEqual({});
    } finally {
      traffic.close();
      await world.close();
    }
  },
  300_000,
);
