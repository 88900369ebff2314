import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { Batcher, type BatcherOptions } from '../../src/shared/mysql/batcher.js';
import { DatabaseBusyError, DatabaseUnavailableError } from '../../src/shared/mysql/errors.js';
import { gate } from '../faults/wait.js';
import { range } from './engines.js';

/** Its first batch, of the item -1, stays in flight until `open`, and then fails with `failure` if there is one. */
async function busyBatcher(options: Partial<BatcherOptions<number, number>> = {}, failure?: Error) {
  const { opened, open } = gate();
  const sizes: number[] = [];
  const batcher = new Batcher<number, number>({
    name: 'test',
    async run(items) {
      await opened;
      if (failure && items[0] === -1) throw failure;
      sizes.push(items.length);
      return items;
    },
    ...options,
  });
  const submit = (item: number) =>
    batcher.submit(item).catch((error: DatabaseUnavailableError) => error.reason);
  void submit(-1);
  await nextTurn();
  return { submit, open, sizes };
}

test('batches are capped in items and in bytes', async () => {
  const { submit, open, sizes } = await busyBatcher({ bytesOf: (item) => (item >= 300 ? 600_000 : 0) });
  const results = Promise.all(range(303).map(submit));
  open();
  expect(await results).toEqual(range(303));
  expect(sizes).toEqual([1, 256, 45, 1, 1]);
});

test('a full queue refuses without waiting for the batch in flight', async () => {
  const { submit, open } = await busyBatcher();
  const results = range(32_769).map(submit);
  expect(await results.at(-1)).toBe('the queue is full');
  open();
});

test.concurrent.each([
  ['work goes on', undefined, 7],
  ['work is refused in an outage', new DatabaseUnavailableError('down'), 'the queue is not moving'],
])('after a long wait, %s', async (_, failure, expected) => {
  const { submit, open } = await busyBatcher({}, failure);
  const result = submit(7);
  await sleep(2100);
  open();
  expect(await result).toBe(expected);
});

test("one tenant's backlog does not keep another out of the next batch", async () => {
  const { submit, open } = await busyBatcher({ tenantOf: (item) => (item < 1000 ? 'greedy' : 'quiet') });
  const order: unknown[] = [];
  const all = [...range(1000), 1000].map(async (item) => order.push(await submit(item)));
  open();
  await Promise.all(all);
  expect(order).toEqual([0, 1000, ...range(1000).slice(1)]);
});

test('tenants that shared a batch with a blocked one are moved, done once, and share batches again', async () => {
  const done: number[][] = [];
  const batcher = new Batcher<number, number>({
    name: 'test',
    mayBlock: true,
    tenantOf: (item) => item,
    async run(items) {
      if (items.includes(7)) throw await sleep(400, new DatabaseBusyError('locked'));
      done.push(items);
      return items;
    },
  });
  const submitAll = () =>
    Promise.all(range(30).map((item) => batcher.submit(item).catch((error: Error) => error.name)));
  const expected = range(30).map((item) => (item === 7 ? 'DatabaseBusyError' : item));
  const others = range(30).toSpliced(7, 1);

  expect(await submitAll()).toEqual(expected);
  expect(
    done
      .splice(0)
      .flat()
      .sort((a, b) => a - b),
  ).toEqual(others);
  expect(await submitAll()).toEqual(expected);
  expect(done).toEqual([others]);
});
