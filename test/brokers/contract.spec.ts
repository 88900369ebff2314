import { readFileSync } from 'node:fs';
import { status } from '@grpc/grpc-js';
import { Catch, Controller, UseFilters, UseInterceptors } from '@nestjs/common';
import { EventPattern, GrpcMethod, MessagePattern, Payload, RpcException } from '@nestjs/microservices';
import { InjectDataSource } from '@nestjs/typeorm';
import { lastValueFrom, of } from 'rxjs';
import { DataSource } from 'typeorm';
import { CurrentExecution, Idempotent, type Execution } from '../../src/index.js';
import { useServer } from '../support/brokers/servers.js';
import { eventually, newKey, Order, useProbe } from '../support/library-app.js';
import { answerOf, catchAll, grpcOptions, tcpOptions, useServices } from './services.js';
import { TRANSPORTS } from './transports.js';

const probe = useProbe();
const REQUESTS = ['Pay', 'Refund', 'Order', 'Book', 'Caught', 'Filtered'];

const GRPC_CODES = {
  idempotency_key_required: status.INVALID_ARGUMENT,
  idempotency_key_invalid: status.INVALID_ARGUMENT,
  idempotency_conflict: status.FAILED_PRECONDITION,
  request_in_progress: status.ABORTED,
  idempotency_store_unavailable: status.UNAVAILABLE,
};

@Catch()
class CatchAllFilter {
  catch = () => of({ run: -1 });
}

function shop(on: (name: string) => MethodDecorator) {
  @Controller()
  class Shop {
    constructor(@InjectDataSource() private readonly dataSource: DataSource) {}

    @on('Pay') @Idempotent() async pay(@Payload() { fail }) {
      const run = await probe.pass();
      if (fail) throw new RpcException({ message: `${fail} in run ${run}` });
      return { run };
    }
    @on('Refund') @Idempotent() async refund(@Payload() { fail }, @CurrentExecution() execution: Execution) {
      const run = await probe.pass();
      if (!fail) return { run };
      execution.release();
      throw new RpcException(fail);
    }
    @on('Order') @Idempotent({ transactional: true }) async order(@Payload() { item }) {
      await this.dataSource.getRepository(Order).insert({ item });
      const run = await probe.pass();
      if (run === 1) throw new Error('a passing error');
      return { run };
    }
    @on('Book') @Idempotent({ resumable: true }) async book(@CurrentExecution() execution: Execution) {
      const run = await execution.step('book', () => probe.pass());
      if (execution.attempt === 1) throw new Error('a passing error');
      return { run };
    }
    @on('Caught') @UseInterceptors(catchAll) @Idempotent() async caught() {
      return { run: await probe.pass() };
    }
    @on('Filtered') @UseFilters(CatchAllFilter) @Idempotent() async filtered() {
      return { run: await probe.pass() };
    }
    @EventPattern('paid') @Idempotent({ transactional: true }) async paid(@Payload() { item }) {
      await this.dataSource.getRepository(Order).insert({ item });
    }
  }
  return Shop;
}

describe.each(TRANSPORTS)('$name', ({ name, start, options, withHeader }) => {
  const isGrpc = name === 'gRPC';
  const services = useServices();
  const server = start && useServer(start);
  // `other` is a second instance. It is not on the broker, so that a test can choose who gets a message.
  let client, other;

  beforeAll(async () => {
    const controllers = [shop(isGrpc ? (method) => GrpcMethod('Shop', method) : MessagePattern)];
    const connect = async (transport: object) => {
      await services.serve(transport, { controllers });
      return services.client(transport);
    };
    client = await connect(await options(server?.port ?? 0));
    other = await connect(await (isGrpc ? grpcOptions() : tcpOptions()));
    if (name === 'Kafka') for (const pattern of REQUESTS) client.subscribeToResponseOf(pattern);
    if (!isGrpc) await client.connect();
  });

  const askOf = (whom, pattern: string, ...args: unknown[]) =>
    answerOf(isGrpc ? whom.getService('Shop')[pattern](...args) : whom.send(pattern, ...args));
  const ask = (pattern: string, ...args: unknown[]) => askOf(client, pattern, ...args);
  const keyed = (data: object = {}) => ({ idempotencyKey: newKey(), ...data });

  function expectRefusal({ error }, code: keyof typeof GRPC_CODES) {
    if (!isGrpc) return expect(error).toMatchObject({ status: 'error', code });
    expect([error.code, error.metadata.get('idempotency-error')]).toEqual([GRPC_CODES[code], [code]]);
  }

  if (server) {
    it('has its server on loopback alone', () => {
      const addresses = ['tcp', 'tcp6']
        .flatMap((table) => readFileSync(`/proc/net/${table}`, 'utf8').split('\n'))
        .map((line) => /^ *\d+: (\w+):(\w+) \S+ 0A /.exec(line))
        .filter((socket) => socket && server.ports.includes(parseInt(socket[2]!, 16)))
        .map((socket) => socket![1]);
      expect(addresses.length).toBeGreaterThanOrEqual(server.ports.length);
      for (const address of addresses) expect(address).toMatch(/^(0100007F|0{24}01000000)$/);
    });
  }

  it('runs a request once, and replays its reply on any instance', async () => {
    const data = keyed();
    const answers = [await ask('Pay', data), await ask('Pay', data), await askOf(other, 'Pay', data)];
    expect([answers, await ask('Pay', keyed())]).toEqual([Array(3).fill({ run: 1 }), { run: 2 }]);
  });

  if (withHeader) {
    it.each([{}, { idempotencyKey: '' }])('finds the key in a header, beside the data %j', async (data) => {
      const send = (key: string) => ask('Pay', ...withHeader(data, 'Idempotency-Key', key));
      const key = newKey();
      expect([await send(key), await send(key), await send(newKey())]).toEqual([
        { run: 1 },
        { run: 1 },
        { run: 2 },
      ]);
    });

    it("prefers the data's key to the header", async () => {
      const data = keyed();
      for (let i = 0; i < 2; i++)
        expect(await ask('Pay', ...withHeader(data, 'idempotency-key', newKey()))).toEqual({ run: 1 });
    });
  }

  it("replays a plain handler's error", async () => {
    const data = keyed({ fail: 'declined' });
    for (let i = 0; i < 2; i++) expect((await ask('Pay', data)).error.message).toMatch(/declined in run 1$/);
    expect(probe.runs).toBe(1);
  });

  it('frees a key that is released', async () => {
    const data = keyed();
    expect(await ask('Refund', { ...data, fail: 'later' })).toHaveProperty('error');
    expect(await ask('Refund', data)).toEqual({ run: 2 });
  });

  it('rolls back a transactional handler that fails, and commits its retry once', async () => {
    const data = keyed({ item: name });
    expect(await ask('Order', data)).toHaveProperty('error');
    expect([await ask('Order', data), await ask('Order', data)]).toEqual([{ run: 2 }, { run: 2 }]);
    expect(await services.countOrders(name)).toBe(1);
  });

  it('resumes after a saved step', async () => {
    const data = keyed();
    expect(await ask('Book', data)).toHaveProperty('error');
    expect([await ask('Book', data), probe.runs]).toEqual([{ run: 1 }, 1]);
  });

  it.each(['Pay', 'Caught', 'Filtered'])('gets each refusal of %s to the caller', async (pattern) => {
    expectRefusal(await ask(pattern, { item: 'no key' }), 'idempotency_key_required');
    expectRefusal(await ask(pattern, { idempotencyKey: 'k'.repeat(192) }), 'idempotency_key_invalid');
    expectRefusal(await services.withoutStore(() => ask(pattern, keyed())), 'idempotency_store_unavailable');

    const data = keyed();
    probe.close();
    const first = askOf(other, pattern, data);
    await probe.entered();
    expectRefusal(await ask(pattern, data), 'request_in_progress');
    expectRefusal(await ask(pattern, { ...data, item: 'other' }), 'idempotency_conflict');
    expectRefusal(await ask('Refund', data), 'idempotency_conflict');
    probe.open();
    expect([await first, await ask(pattern, data), probe.runs]).toEqual([{ run: 1 }, { run: 1 }, 1]);
  });

  if (!isGrpc) {
    it('handles an event once, and reports those that it cannot handle', async () => {
      const event = keyed({ item: newKey() }) as { idempotencyKey: string; item: string };
      const emit = (data: object) => lastValueFrom(client.emit('paid', data), { defaultValue: undefined });
      await Promise.all([emit(event), emit(event), emit(event)]);
      const replay = `replayed ${event.idempotencyKey}#Shop.paid`;
      await eventually(() => services.events.filter((each) => each === replay).length === 2);
      expect(await services.countOrders(event.item)).toBe(1);

      await emit({ item: 'no key' });
      await eventually(() => services.letters.length === 1);
      await emit({ ...event, item: 'other' });
      await eventually(() => services.letters.length === 2);
      expect(services.letters).toMatchObject([
        { handler: 'Shop.paid', reason: 'idempotency_key_required', data: { item: 'no key' } },
        { handler: 'Shop.paid', reason: 'idempotency_conflict', data: { item: 'other' } },
      ]);
    });
  }
});
