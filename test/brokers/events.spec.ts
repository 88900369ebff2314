import { BadRequestException, Controller } from '@nestjs/common';
import { EventPattern, RpcException } from '@nestjs/microservices';
import { Idempotent } from '../../src/index.js';
import { useProbe } from '../support/library-app.js';
import { useQueues } from './queues.js';
import { useServices } from './services.js';

const probe = useProbe();
const services = useServices();
const consumer = useQueues(services);

it.each<[string, () => unknown, number]>([
  ['returns false', () => false, 1],
  ['throws a 4xx', () => Promise.reject(new BadRequestException()), 1],
  ['throws an RpcException with a 4xx', () => Promise.reject(new RpcException({ statusCode: 401 })), 1],
  ['throws a 429', () => Promise.reject(new RpcException({ statusCode: 429 })), 0],
  ['meets an outage', () => Promise.reject(new Error('ECONNREFUSED')), 0],
])('gives an event up, or gets it again, when a guard %s', async (_name, refuse, dead) => {
  let asked = 0;
  const queue = await consumer({ guards: [{ canActivate: () => ++asked > 1 || refuse() }] });
  await queue.emit();
  await queue.expectEnd({ runs: 1 - dead, rows: 1 - dead, dead });
  expect(services.letters.filter(({ data }) => data.item === queue.event.item)).toHaveLength(dead);
});

it('keeps the records of a renamed handler that is given its former name', async () => {
  const before = await consumer({});
  await before.emit();
  await before.expectEnd({ runs: 1, rows: 1, dead: 0 });
  @Controller()
  class Renamed {
    @EventPattern('paid') @Idempotent({ name: 'Orders.paid' }) renamed() {
      return probe.pass();
    }
  }
  const after = await consumer({ siblings: [Renamed] }, { name: 'another' });
  await after.emit(before.event);
  await after.expectEnd({ runs: 1, rows: 0, dead: 0 });
  expect(probe.runs).toBe(0);
  await expect(consumer({ siblings: [Renamed] })).rejects.toThrow('cannot both have the name');
});
