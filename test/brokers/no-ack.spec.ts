// With Nest's default, RabbitMQ forgets an event as it sends it, so an event that we refuse is lost.
import { setTimeout as sleep } from 'node:timers/promises';
import { createConnection } from 'mysql2/promise';
import { until } from '../faults/wait.js';
import { startRabbitmq, useServer } from '../support/brokers/servers.js';
import { pipeline, rabbitmq } from './storm.js';

const server = useServer(startRabbitmq);
let line: Awaited<ReturnType<typeof pipeline>>;
afterEach(() => line.close());

it.each([
  ['plain', ''],
  ['plain', 'with shutdown hooks'],
  ['transactional', ''],
  ['resumable', 'with shutdown hooks'],
])('loses no event that arrives during a shutdown (%s) %s', async (MODE, SHUTDOWN_HOOKS) => {
  line = await pipeline(rabbitmq, server.port, { MODE, SHUTDOWN_HOOKS, WORK_MS: '200' });
  const consumer = line.start({});
  await consumer.waitFor(/Listening/);
  let sent = 0;
  const sending = (async () => {
    for (; consumer.child.exitCode === null && !consumer.child.signalCode; await sleep(25))
      await line.emit(++sent);
  })();
  await until('the first rows', async () => (await line.rows()) >= 5);
  const { stdout } = await consumer.stop();
  await sending;
  expect([(await line.rows()) + (await line.waiting()), stdout]).toEqual([sent, 'Listening\n']);
});

it('works through a backlog that is larger than maxInFlight', async () => {
  line = await pipeline(rabbitmq, server.port, { MODE: 'transactional', MAX_IN_FLIGHT: '20' });
  await Promise.all(Array.from({ length: 500 }, (_, index) => line.emit(index + 1)));
  const consumer = line.start({});
  await until('every event', async () => (await line.rows()) === 500 || /dead/.test(consumer.output.stdout));
  expect(consumer.output.stdout).toBe('Listening\n');
});

it('keeps events in memory while the database does not answer', async () => {
  line = await pipeline(rabbitmq, server.port, { MODE: 'transactional', LEASE_MS: '30000' });
  const consumer = line.start({});
  await consumer.waitFor(/Listening/);
  const locker = await createConnection(line.databaseUrl);
  await locker.query('LOCK TABLES onceover_keys WRITE');
  await Promise.all([1, 2, 3].map(line.emit));
  // Longer than a claim waits before it is refused.
  await sleep(8000);
  await locker.end();
  await until('every event', async () => (await line.rows()) === 3 || /dead/.test(consumer.output.stdout));
  expect(consumer.output.stdout).not.toMatch(/dead/);
});
