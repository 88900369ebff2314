import { setTimeout as sleep } from 'node:timers/promises';
import { BadRequestException, Controller, UseInterceptors } from '@nestjs/common';
import { Ctx, EventPattern, KafkaRetriableException, MessagePattern, Payload } from '@nestjs/microservices';
import { Kafka, type Consumer } from 'kafkajs';
import { lastValueFrom } from 'rxjs';
import { CurrentExecution, Idempotent, type DeadLetter } from '../../src/index.js';
import { kafkaOptions } from '../support/brokers/options.js';
import { startKafka, useServer } from '../support/brokers/servers.js';
import { eventually, newKey, Order, useProbe } from '../support/library-app.js';
import { answerOf, catchAll, tcpOptions, useServices } from './services.js';

const probe = useProbe();
const services = useServices();
const server = useServer(startKafka);
const ends: string[] = [];
const commit = (context) =>
  context.getConsumer().commitOffsets([
    {
      topic: context.getTopic(),
      partition: context.getPartition(),
      offset: `${+context.getMessage().offset + 1}`,
    },
  ]);

class Receipt {
  constructor(readonly run: number) {}
  toString() {
    return `receipt ${this.run}`;
  }
}

async function work({ fail }) {
  const run = await probe.pass();
  if (run === 1 && fail === 'retriable') throw new KafkaRetriableException('later');
  if (run === 1 && fail) throw new Error(fail);
  return new Receipt(run);
}

@Controller()
class Consumers {
  @EventPattern('plain') @Idempotent() plain(@Payload() data) {
    return work(data);
  }
  @EventPattern('caught') @UseInterceptors(catchAll) @Idempotent() caught(@Payload() data) {
    return work(data);
  }
  @EventPattern('resumable') @Idempotent({ resumable: true }) resumable(@Payload() data) {
    return work(data);
  }
  @EventPattern('compacted') @Idempotent({ key: (event) => event.id }) compacted(@Payload() data) {
    return work(data);
  }
  @EventPattern('optional') @Idempotent({ required: false }) optional(@Payload() data) {
    if (data.invalid) throw new BadRequestException();
    return work(data);
  }
  @MessagePattern('request') @Idempotent() request(@Payload() data) {
    return work(data);
  }
  @EventPattern(['plain', 'caught', 'resumable']) end(@Payload() { end }) {
    if (end) ends.push(end);
  }
}

@Controller()
class Manual {
  @EventPattern('manual') unprotected(@Ctx() context) {
    return commit(context);
  }
  @EventPattern('manual')
  @Idempotent({ resumable: true })
  async manual(@Payload() { item }, @Ctx() context, @CurrentExecution() execution) {
    await commit(context);
    await probe.pass();
    execution.onCommit((manager) => manager.insert(Order, { item }));
  }
  @EventPattern('manual') @Idempotent() quick(@Ctx() context) {
    return commit(context);
  }
}

let client, consumer: Consumer, other;
let hookFailures = 0;
const letters: DeadLetter[] = [];

beforeAll(async () => {
  const onDeadLetter = async (letter: DeadLetter) => {
    if (hookFailures > 0 && hookFailures--) throw new Error('the dead-letter topic is away');
    // An end marker has no key.
    if (!letter.data?.end) letters.push(letter);
  };
  const tcp = await tcpOptions();
  await services.serve(tcp, { controllers: [Consumers] });
  other = services.client(tcp);
  client = services.client(kafkaOptions(server.port, 'shop'));
  client.subscribeToResponseOf('request');
  await services.serve(kafkaOptions(server.port, 'manual', { run: { autoCommit: false } }), {
    controllers: [Manual],
  });
  const setup = { controllers: [Consumers], options: { onDeadLetter } };
  const [app] = await Promise.all([
    services.serve(kafkaOptions(server.port, 'shop'), setup),
    client.connect(),
  ]);
  consumer = app.unwrap<[unknown, Consumer]>()[1];
});
beforeEach(() => void (letters.length = 0));

const emit = (topic: string, value: object | null, headers = {}) =>
  lastValueFrom(client.emit(topic, { value, headers, partition: 0 }));
const keyed = (data: object = {}) => ({ idempotencyKey: newKey(), ...data });

/** Resolves once the partition has moved past all that was sent to it. */
async function passed(topic: string) {
  const end = newKey();
  await emit(topic, { end });
  await eventually(() => ends.includes(end));
}

it('takes KafkaRetriableException from a plain handler of an event as a release', async () => {
  const event = keyed({ fail: 'retriable' });
  for (let i = 0; i < 2; i++) await emit('plain', event);
  await passed('plain');
  expect([probe.runs, letters]).toEqual([2, []]);
});

// Nest 11's own filter answers the exception as an internal error.
if (process.env.SUITE !== 'nest11') {
  it('takes it so for a request too, and replays a reply that is sent as its toString', async () => {
    const data = keyed({ fail: 'retriable' });
    for (let i = 0; i < 2; i++) expect(await answerOf(client.send('request', data))).toBe('receipt 2');
  });
}

it("delivers an event again after a resumable handler's error", async () => {
  await emit('resumable', keyed({ fail: 'a passing error' }));
  await passed('resumable');
  expect([probe.runs, letters]).toEqual([2, []]);
});

it('reports and passes an event with no key, a conflict, and each delivery of a stored failure', async () => {
  const event = keyed({ fail: 'a bug' });
  for (const each of [{ n: 1 }, event, event, { ...event, n: 2 }]) await emit('plain', each);
  await passed('plain');
  expect(letters).toMatchObject([
    { reason: 'idempotency_key_required', data: { n: 1 }, handler: 'Consumers.plain' },
    { reason: 'handler_failed', data: event },
    { reason: 'handler_failed', data: event },
    { reason: 'idempotency_conflict', data: { n: 2 } },
  ]);
  expect([probe.runs, letters[0]!.context.getMessage().value]).toEqual([1, { n: 1 }]);
});

it('passes a tombstone, on which the key function throws', async () => {
  await emit('compacted', null);
  await emit('compacted', { id: newKey() });
  await probe.entered();
  expect(letters.map(({ context }) => context.getMessage().value)).toEqual([null]);
});

it('delivers an event with no key again, as Kafka does, unless its handler throws a 4xx', async () => {
  for (const each of [{ invalid: true }, { fail: 'a passing error' }]) await emit('optional', each);
  await probe.entered(2);
  expect(letters).toMatchObject([{ reason: 'handler_failed', data: { invalid: true } }]);
});

it('passes an event only once onDeadLetter has taken it', async () => {
  await passed('plain');
  hookFailures = 2;
  await emit('plain', { n: 1 });
  await passed('plain');
  expect([hookFailures, letters]).toMatchObject([0, [{ data: { n: 1 } }]]);
});

it('keeps an event while the store is away, though an interceptor catches every error', async () => {
  let fetches = 0;
  const stop = consumer.on(consumer.events.START_BATCH_PROCESS, ({ payload }) => {
    if (payload.topic === 'caught') fetches++;
  });
  await services.withoutStore(() => emit('caught', keyed()).then(() => eventually(() => fetches >= 2)));
  stop();
  await emit('caught', { n: 1 });
  await passed('caught');
  expect([probe.runs, letters]).toMatchObject([1, [{ reason: 'idempotency_key_required' }]]);
});

it('stays in its group while a duplicate waits for longer than a session', async () => {
  const event = keyed();
  probe.close();
  other.emit('plain', event);
  await probe.entered();
  const heard = { batches: 0, heartbeats: 0, joins: 0 };
  consumer.on(consumer.events.START_BATCH_PROCESS, () => heard.batches++);
  consumer.on(consumer.events.GROUP_JOIN, () => heard.joins++);
  await emit('plain', event);
  await eventually(() => heard.batches > 0);
  consumer.on(consumer.events.HEARTBEAT, () => heard.heartbeats++);
  await sleep(7000);
  await eventually(() => heard.heartbeats >= 5);
  probe.open();
  await passed('plain');
  expect([probe.runs, heard.joins, letters]).toEqual([1, 0, []]);
});

it('tells apart binary header keys that differ in one byte', async () => {
  const keys = [[1, 0xfe], [1, 0xff], [0, 0xfe], [0, 0xff], Array(191).fill(0xff)].map((bytes) =>
    Buffer.from(bytes),
  );
  for (const key of [...keys, ...keys]) await emit('plain', { n: 1 }, { 'idempotency-key': key });
  await passed('plain');
  expect([probe.runs, letters]).toEqual([5, []]);
});

it("commits the app's own offsets only after the writes of all its handlers", async () => {
  const admin = new Kafka({ brokers: [`127.0.0.1:${server.port}`], logLevel: 0 }).admin();
  services.closeLater({ close: () => admin.disconnect() });
  const committed = async () => {
    const [topic] = await admin.fetchOffsets({ groupId: 'manual-server', topics: ['manual'] });
    return topic!.partitions.find(({ partition }) => partition === 0)!.offset;
  };
  probe.close();
  await emit('manual', { idempotencyKey: 'k', item: 'manual' });
  await probe.entered();
  await eventually(() => services.events.includes('executed k#Manual.quick'));
  expect(await committed()).toBe('-1');
  probe.open();
  await eventually(async () => (await committed()) === '1');
  expect(await services.countOrders('manual')).toBe(1);
});
