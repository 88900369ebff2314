import { jest } from '@jest/globals';
import { Batcher } from '../../src/shared/mysql/batcher.js';
import { DatabaseBusyError } from '../../src/shared/mysql/errors.js';

const pause = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

beforeEach(() => void jest.useFakeTimers());
afterEach(() => void jest.useRealTimers());

/** Each caller sends one item after another for `ms`. Resolves to the tenants of the items that were done. */
async function load(batcher: Batcher<number, number>, callers: number, tenants: number, ms: number) {
  const end = performance.now() + ms;
  const done: number[] = [];
  const calling = Array.from({ length: callers }, async (_, caller) => {
    while (performance.now() < end) {
      const tenant = await batcher.submit(caller % tenants).catch(() => undefined);
      if (tenant !== undefined) done.push(tenant);
    }
  });
  await jest.runAllTimersAsync();
  await Promise.all(calling);
  return done;
}

test('a locked tenant is set apart even when batches have lately been slow', async () => {
  let locked = false;
  const batcher = new Batcher<number, number>({
    name: 'test',
    mayBlock: true,
    tenantOf: (tenant) => tenant,
    async run(tenants) {
      const blocked = locked && tenants.includes(0);
      await pause(blocked ? 1000 : 240);
      if (blocked) throw new DatabaseBusyError('locked');
      return tenants;
    },
  });
  await load(batcher, 30, 30, 30_000);
  locked = true;
  expect(new Set(await load(batcher, 30, 30, 10_000)).size).toBe(29);
});

test.each([80, 150, 300].flatMap((ms) => [1, 4, 8, 100].map((tenants) => [ms, tenants])))(
  'on a server that takes %i ms for all, %i tenants get at least half of what shared batches would',
  async (ms, tenants) => {
    let server: Promise<unknown> = Promise.resolve();
    const batcher = new Batcher<number, number>({
      name: 'test',
      mayBlock: true,
      tenantOf: (tenant) => tenant,
      run: (items) => (server = server.then(() => pause(ms))).then(() => items),
    });
    const done = await load(batcher, 100, tenants, 200 * ms);
    expect(done.length).toBeGreaterThan((100 * 200) / 2);
  },
);

test.each([1, 3])('%i slow tenants each delay a rare caller by about 50 ms', async (slow) => {
  const batcher = new Batcher<number, number>({
    name: 'test',
    mayBlock: true,
    tenantOf: (tenant) => tenant,
    run: (tenants) => pause(tenants.some((tenant) => tenant < slow) ? 2500 : 1).then(() => tenants),
  });
  const waits: number[] = [];
  const callRarely = async () => {
    while (waits.length < 45) {
      await pause(2317);
      const start = performance.now();
      await batcher.submit(slow);
      waits.push(performance.now() - start);
    }
  };
  await Promise.all([callRarely(), load(batcher, slow, slow, 120_000)]);
  expect(Math.max(...waits)).toBeLessThan(60 * slow);
});

test.each([800, 2000])(
  'when every batch takes %i ms, tenants get a third of what shared batches would',
  async (ms) => {
    const batcher = new Batcher<number, number>({
      name: 'test',
      mayBlock: true,
      tenantOf: (tenant) => tenant,
      run: (tenants) => pause(ms).then(() => tenants),
    });
    const done = await load(batcher, 100, 100, 100 * ms);
    expect(done.length).toBeGreaterThan((100 * 100) / 3);
  },
);

test('a tenant that stays slow is set apart again once the server has recovered', async () => {
  let isSlowForAll = true;
  const batcher = new Batcher<number, number>({
    name: 'test',
    mayBlock: true,
    tenantOf: (tenant) => tenant,
    run: (tenants) => pause(isSlowForAll || tenants.includes(0) ? 2000 : 20).then(() => tenants),
  });
  await load(batcher, 30, 30, 30_000);
  isSlowForAll = false;
  await load(batcher, 30, 30, 45_000);
  expect((await load(batcher, 30, 30, 10_000)).length).toBeGreaterThan((29 * 10_000) / 20 / 2);
});
