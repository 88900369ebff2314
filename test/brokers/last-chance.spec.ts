// A shutdown, as an event that RabbitMQ has already forgotten meets it.
import { setTimeout as sleep } from 'node:timers/promises';
import { IdempotencyEngine, IdempotencyService } from '../../src/index.js';
import { eventually, newKey, useProbe } from '../support/library-app.js';
import { useQueues } from './queues.js';
import { useServices } from './services.js';

const probe = useProbe();
const services = useServices();
const consumer = useQueues(services);
const slowly = async () => String(await probe.pass());

it.each([
  ['its scope', {}, { scope: slowly }, { idempotencyKey: 'k' }],
  ['onDeadLetter', {}, { onDeadLetter: slowly }, {}],
  ['a handler that needs no key', { inHandler: slowly }, { required: false }, {}],
])('waits for %s', async (_name, setup, mode, data) => {
  const queue = await consumer(setup, mode, { noAck: true });
  probe.close();
  await queue.emit({ ...data, item: 'tea' });
  await probe.entered();
  const drained = queue.app.get(IdempotencyEngine).pending.drain();
  expect(await Promise.race([drained, sleep(300, 'waiting')])).toBe('waiting');
  probe.open();
  await drained;
});

it("lets in a waiting handler's own call of run", async () => {
  const inHandler = async () => {
    await probe.pass();
    await queue.app.get(IdempotencyService).run({ scope: 'acme', key: newKey() }, () => 'done');
  };
  const queue = await consumer({ inHandler }, {}, { noAck: true });
  probe.close();
  await queue.emit();
  await probe.entered();
  const drained = queue.app.get(IdempotencyEngine).pending.drain();
  await eventually(async () => (await queue.consumers()) === 0);
  probe.open();
  await drained;
  expect(await services.countOrders(queue.event.item)).toBe(1);
});

it("cancels at a shutdown the consumer that Nest started after the broker's cancel", async () => {
  const queue = await consumer({}, {}, { noAck: true });
  await queue.emit();
  await eventually(() => queue.seen.runs === 1);
  await queue.recreate();
  await queue.emit({ ...queue.event, idempotencyKey: newKey() });
  await eventually(() => queue.seen.runs === 2);
  await queue.app.get(IdempotencyEngine).pending.drain();
  await eventually(async () => (await queue.consumers()) === 0);
});
