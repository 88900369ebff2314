import { status } from '@grpc/grpc-js';
import type { ClientGrpc } from '@nestjs/microservices';
import { lastValueFrom } from 'rxjs';
import { kafkaOptions } from '../support/brokers/options.js';
import { startKafka, useServer } from '../support/brokers/servers.js';
import { built } from '../support/build.js';
import { eventually, newKey } from '../support/library-app.js';
import { startProcess } from '../support/process.js';
import { released } from '../support/released.js';
import { answerOf, grpcOptions, tcpOptions, useServices } from './services.js';

const services = useServices();
const server = useServer(startKafka);
const DECLARED = { role: 'shop', cmd: 'pay', v: 1 };
const REORDERED = { v: 1, cmd: 'pay', role: 'shop' };

/** Each has its own Kafka group, so each reads every event. */
async function start(library: string) {
  const transports = [await tcpOptions(), await grpcOptions(), kafkaOptions(server.port, newKey())];
  const env = {
    LIBRARY: library,
    DATABASE_URL: services.database.url,
    TRANSPORTS: JSON.stringify(transports),
  };
  const app = startProcess('test/brokers/apps/any-release.ts', [], env);
  services.closeLater({ close: () => app.stop('SIGKILL').then(() => undefined) });
  await app.waitFor(/Listening/);
  const tcp = services.client(transports[0]!);
  const shop = services.client<ClientGrpc>(transports[1]!).getService<{ pay }>('Shop');
  return {
    pid: app.child.pid,
    ask: (pattern: object, idempotencyKey: string) => answerOf(tcp.send(pattern, { idempotencyKey })),
    pay: (idempotencyKey: string) => answerOf(shop.pay({ idempotencyKey })),
    endings: () => app.output.stdout.match(/^(executed|replayed)$/gm) ?? [],
  };
}

let before: Awaited<ReturnType<typeof start>>, now: typeof before;
let emit: (n: number, ...key: number[]) => Promise<unknown>;

beforeAll(async () => {
  before = await start(released('src/index.ts'));
  const producer = services.client(kafkaOptions(server.port, 'producer', { producerOnlyMode: true }));
  emit = (n, ...key) =>
    lastValueFrom(
      producer.emit('paid', { value: { n }, partition: 0, headers: { 'idempotency-key': Buffer.from(key) } }),
    );
}, 180_000);

it('replays the binary Kafka keys that the release stored, and runs the event that it took for a conflict', async () => {
  await emit(1, 1, 0xfe);
  await emit(1, 0, 0xfe);
  await emit(1, 0x61);
  await eventually(() => before.endings().length === 3);
  await emit(2, 1, 0xff);
  now = await start(built('src/index.ts'));
  await eventually(() => now.endings().length === 4);
  expect(now.endings()).toEqual(['replayed', 'replayed', 'replayed', 'executed']);
}, 120_000);

it.each([DECLARED, REORDERED])('replays what the release stored for the pattern %j', async (pattern) => {
  const key = newKey();
  expect([await before.ask(pattern, key), await now.ask(pattern, key)]).toEqual([before.pid, before.pid]);
});

it('replays a pattern in any order, and leaves a record that the release can replay', async () => {
  const key = newKey();
  const answers = [
    await now.ask(REORDERED, key),
    await now.ask(DECLARED, key),
    await before.ask(DECLARED, key),
  ];
  expect(answers).toEqual(Array(3).fill(now.pid));
});

it('replays a gRPC error that the release stored with its metadata', async () => {
  const key = newKey();
  await before.pay(key);
  const { error } = await now.pay(key);
  expect([error.code, error.details, error.metadata.get('pid')]).toEqual([
    status.NOT_FOUND,
    'no such card',
    [`${before.pid}`],
  ]);
});
