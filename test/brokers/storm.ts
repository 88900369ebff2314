import { setTimeout as sleep } from 'node:timers/promises';
import { ClientProxyFactory, type ClientProxy } from '@nestjs/microservices';
import { connect } from 'amqplib';
import { Kafka } from 'kafkajs';
import { lastValueFrom } from 'rxjs';
import { until } from '../faults/wait.js';
import { kafkaOptions, rabbitmqOptions } from '../support/brokers/options.js';
import { startKafka, startRabbitmq, useServer } from '../support/brokers/servers.js';
import { newKey } from '../support/library-app.js';
import { createDatabase } from '../support/mysql.js';
import { startProcess } from '../support/process.js';

const WAIT_MS = 300_000;

export const rabbitmq = {
  name: 'RabbitMQ',
  start: startRabbitmq,
  options: (port: number, name: string, more = {}) => rabbitmqOptions(port, name, more),
  consumerOnly: { noAck: false, prefetchCount: 64 },
  /** Dead letters count too. A message that a consumer holds does not, until that consumer has gone. */
  async waiting(port: number, name: string) {
    const connection = await connect(`amqp://127.0.0.1:${port}`);
    const channel = await connection.createChannel();
    const dead = await channel.assertQueue(`${name}.dead`);
    const queue = await channel.assertQueue(name, rabbitmqOptions(port, name).options.queueOptions);
    await connection.close();
    return dead.messageCount + queue.messageCount;
  },
};

const kafka = {
  name: 'Kafka',
  start: startKafka,
  options: (port: number, name: string, more = {}) =>
    kafkaOptions(port, name, { producerOnlyMode: true, ...more }),
  consumerOnly: { run: { partitionsConsumedConcurrently: 4 } },
  async waiting(port: number, topic: string) {
    const admin = new Kafka({ brokers: [`127.0.0.1:${port}`], logLevel: 0 }).admin();
    const ends = await admin.fetchTopicOffsets(topic);
    const [group] = await admin.fetchOffsets({ groupId: `${topic}-server`, topics: [topic] });
    await admin.disconnect();
    const total = (partitions: { offset: string }[]) =>
      partitions.reduce((sum, { offset }) => sum + Math.max(0, Number(offset)), 0);
    return total(ends) - total(group!.partitions);
  },
};

/** A database, a queue or topic, and the processes that consume it. */
export async function pipeline(
  broker: typeof rabbitmq | typeof kafka,
  port: number,
  env: Record<string, string>,
) {
  const name = newKey();
  const database = await createDatabase();
  await database.query('CREATE TABLE shipments (id INT AUTO_INCREMENT PRIMARY KEY, event INT NOT NULL)');
  const client: ClientProxy = ClientProxyFactory.create(broker.options(port, name) as never);
  await client.connect();
  const processes: ReturnType<typeof startProcess>[] = [];
  const number = async (sql: string) => Number(Object.values((await database.query(sql))[0]!)[0]);
  return {
    databaseUrl: database.url,
    number,
    processes,
    rows: () => number('SELECT COUNT(*) FROM shipments'),
    emit: (id: number) => lastValueFrom(client.emit(name, { id })),
    waiting: () => broker.waiting(port, name),
    start(options: object = broker.consumerOnly) {
      const TRANSPORT = JSON.stringify(broker.options(port, name, options));
      processes.push(
        startProcess('test/brokers/apps/consumer.ts', [], {
          DATABASE_URL: database.url,
          TOPIC: name,
          TRANSPORT,
          ...env,
        }),
      );
      return processes.at(-1)!;
    },
    async close() {
      await client.close();
      await Promise.all(processes.map((each) => each.stop('SIGKILL')));
      await database.drop();
    },
  };
}

/** Two consumers take `events` events, of which one in five is sent twice, and are killed in turn while they work. */
export function describeStorms(events: number, kills: number, limitMs: number) {
  describe.each([rabbitmq, kafka])('$name', (broker) => {
    const server = useServer(broker.start);

    it.each(['transactional', 'resumable'])(
      `leaves ${events} rows and nothing waiting after duplicates and ${kills} kills (%s)`,
      async (MODE) => {
        const line = await pipeline(broker, server.port, { MODE });
        try {
          const began = performance.now();
          await line.waiting();
          const consumers = [line.start(), line.start()];
          const rowsAtKills: number[] = [];
          const share = events / kills;
          let sent = 0;
          for (let kill = 0; kill < kills; kill++) {
            await Promise.all(consumers.map((consumer) => consumer.waitFor(/Listening/)));
            const ids = Array.from({ length: share }, (_, index) => kill * share + index + 1);
            // Half of the duplicates follow at once, and half come later.
            const batch = [
              ...ids.flatMap((id) => (id % 10 ? id : [id, id])),
              ...ids.filter((id) => id % 10 === 5),
            ];
            const sending = (async () => {
              while (batch.length > 0) sent += (await Promise.all(batch.splice(0, 50).map(line.emit))).length;
            })();
            await until('progress', async () => (await line.rows()) > (kill + 0.2) * share, WAIT_MS);
            await consumers[kill % 2]!.stop('SIGKILL');
            rowsAtKills.push(await line.rows());
            consumers[kill % 2] = line.start();
            await sending;
          }

          const saved = () => line.number('SELECT COUNT(DISTINCT event) FROM shipments');
          await until('every event', async () => (await saved()) === events, WAIT_MS);
          // What a consumer has not acknowledged shows only once it has stopped.
          await until(
            'an empty broker',
            async () => {
              if ((await line.waiting()) > 0) return false;
              await Promise.all(consumers.splice(0).map((consumer) => consumer.stop()));
              if (broker === rabbitmq) await sleep(500);
              if ((await line.waiting()) === 0) return true;
              consumers.push(line.start());
              return false;
            },
            WAIT_MS,
          );

          const found = {
            rows: await line.rows(),
            unfinishedKeys: await line.number(
              "SELECT COUNT(*) FROM onceover_keys WHERE state <> 'completed'",
            ),
            deadLetters: line.processes.flatMap(
              ({ output }) => output.stdout.match(/dead letter: .*/g) ?? [],
            ),
          };
          const takenOver = await line.number('SELECT COUNT(*) FROM onceover_keys WHERE attempt > 1');
          const seconds = Math.round((performance.now() - began) / 1000);
          process.stdout.write(
            `${broker.name}, ${MODE}: ${JSON.stringify({ sent, ...found, takenOver, rowsAtKills, seconds })}\n`,
          );
          expect(found).toEqual({ rows: events, unfinishedKeys: 0, deadLetters: [] });
        } finally {
          await line.close();
        }
      },
      limitMs,
    );
  });
}
