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

test.each([1, 4, 8, 100])(
  'on a server that is slow for all, %i tenants get at least half of what shared batches would',
  async (tenants) => {
    let server: Promise<unknown> = Promise.resolve();
    const batcher = new Batcher<number, number>({
      name: 'test',
      mayBlock: true,
      tenantOf: (tenant) => tenant,
      run: (items) => (server = server.then(() => pause(80))).then(() => items),
    });
    const done = await load(batcher, 100, tenants, 16_000);
    expect(done.length).toBeGreaterThan((100 * 16_000) / 80 / 2);
  },
);
