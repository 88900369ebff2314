import { randomUUID } from 'node:crypto';
import { Logger } from '@nestjs/common';
import { ClientProxyFactory, type ClientProxy } from '@nestjs/microservices';
import { lastValueFrom } from 'rxjs';
import { TRANSPORTS, type TransportUnderTest } from '../../brokers/transports.js';
import { until } from '../../faults/wait.js';
import { repeat } from '../load.js';
import { ORDERS_TABLE } from '../orders.js';
import { printTable, spreadOf } from '../report.js';
import { countOf, type Rig } from '../rig.js';

/** The mock cluster's topics have four partitions. */
const CONSUMER_OPTIONS = {
  RabbitMQ: { noAck: false, prefetchCount: 64 },
  Kafka: { run: { partitionsConsumedConcurrently: 4 } },
};

/** A broker, its consumer and a sender. `burst` gives the messages saved in each second. */
async function startLine(rig: Rig, { name, start, options }: TransportUnderTest) {
  const broker = await start?.();
  rig.defer(() => broker?.stop());
  const transport = (await options(broker?.port ?? 0)) as { options: object };
  const adding = (more?: object) => ({ ...transport, options: { ...transport.options, ...more } });
  const database = await rig.database();
  await database.query(ORDERS_TABLE);
  const TRANSPORT = JSON.stringify(adding(CONSUMER_OPTIONS[name]));
  const consumer = await rig.server('test/bench/apps/events.ts', { DATABASE_URL: database.url, TRANSPORT });
  const client: ClientProxy = ClientProxyFactory.create(adding({ producerOnlyMode: true }) as never);
  const shop = name === 'gRPC' && client['getService']('Shop');

  let sent = 0;
  return {
    async burst(pattern: string, count: number): Promise<number> {
      const send = async () => {
        const key = randomUUID();
        const data = { idempotencyKey: key, item: key };
        await lastValueFrom(shop ? shop[pattern](data) : client.emit(pattern, data));
      };
      const began = performance.now();
      await repeat(() => send, count);
      sent += count;
      await until(`${name}'s messages`, async () => (await countOf(database, 'orders')) >= sent, 300_000);
      return (count * 1000) / (performance.now() - began);
    },
    async close(): Promise<void> {
      await client.close();
      await consumer.stop();
      await broker?.stop();
      const [saved] = await database.query('SELECT COUNT(*) total, COUNT(DISTINCT item) items FROM orders');
      if (saved!.total !== sent || saved!.items !== sent)
        throw new Error(`${name}: ${sent} messages left ${JSON.stringify(saved)}`);
    },
  };
}

/** Bursts of events that each save a row, from the first send to the last row. gRPC has 64 calls open instead. */
export async function brokers(rig: Rig): Promise<void> {
  Logger.overrideLogger(['error']);
  const small = Math.ceil(125 * rig.seconds);
  const rows: (string | number)[][] = [];
  for (const transport of TRANSPORTS.filter(({ name }) => name !== 'TCP')) {
    const line = await startLine(rig, transport);
    const pair = async (count: number) => [await line.burst('Refund', count), await line.burst('Pay', count)];
    await pair(2 * small);
    const rounds: number[][] = [];
    while (rounds.length < rig.rounds) rounds.push(await pair(small));
    const medians = [0, 1].map((side) => spreadOf(rounds.map((round) => round[side]!)).median);
    rows.push([transport.name, ...medians, ...(await pair(10 * small))]);
    await line.close();
  }
  console.log('\nMessages saved per second, each once');
  printTable(
    ['', ...[small, 10 * small].flatMap((count) => [`${count} unprotected`, `${count} transactional`])],
    rows,
  );
}
