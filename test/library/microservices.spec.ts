import {
  Catch,
  ClassSerializerInterceptor,
  Controller,
  Logger,
  UseFilters,
  UseInterceptors,
  UsePipes,
  ValidationPipe,
  type CallHandler,
} from '@nestjs/common';
import { APP_INTERCEPTOR, NestFactory } from '@nestjs/core';
import {
  ClientProxyFactory,
  EventPattern,
  MessagePattern,
  Payload,
  RpcException,
  Transport,
  type ClientProxy,
} from '@nestjs/microservices';
import { jest } from '@jest/globals';
import { Exclude } from 'class-transformer';
import { IsInt } from 'class-validator';
import { lastValueFrom, map, of, retry, tap, throwError, toArray } from 'rxjs';
import {
  CurrentExecution,
  IdempotencyEngine,
  IdempotencyService,
  Idempotent,
  type Execution,
} from '../../src/index.js';
import { appModule, eventually, newKey, Order, useDatabase, useProbe } from '../support/library-app.js';
import { freePort } from '../support/ports.js';
import { schemaPipe } from './schema-pipe.js';

const probe = useProbe();
const handled: string[] = [];

class Receipt {
  @Exclude() secret = 'top-secret';
  constructor(readonly run: number) {}
}

class Amount {
  @IsInt() amount!: number;
}

class Declined extends Error {}

@Catch(Declined)
class DeclinedFilter {
  catch() {
    return throwError(() => ({ declined: newKey() }));
  }
}

@Catch()
class ReshapingFilter {
  catch = () => throwError(() => ({ problem: 'refused', code: 'E1' }));
}

let refusals = 0;
const retrying = {
  intercept: (_context: unknown, next: CallHandler) =>
    next.handle().pipe(tap({ error: () => refusals++ }), retry({ delay: 10 })),
};

const envelope = {
  intercept: (_context: unknown, next: CallHandler) => next.handle().pipe(map((data) => ({ data }))),
};

@Controller()
@Idempotent()
class Messages {
  @MessagePattern('pay') @UseInterceptors(envelope) async pay(@Payload() _data: object) {
    return new Receipt(await probe.pass());
  }
  @MessagePattern('bare') @UsePipes(new ValidationPipe({ transform: true })) async bare(data: Amount) {
    return { run: await probe.pass(), transformed: data instanceof Amount };
  }
  @MessagePattern('schema') @UsePipes(schemaPipe) schema(
    @Payload() _data: object,
    @CurrentExecution() execution: Execution,
  ) {
    return execution.step('pay', () => probe.pass());
  }
  @MessagePattern({ v: 1, cmd: 'pay' }) versioned() {
    return probe.pass();
  }
  @MessagePattern('reshaped') @UseFilters(ReshapingFilter) reshaped() {}
  @MessagePattern('patient') @UseInterceptors(retrying) patient() {
    return probe.pass();
  }
  @MessagePattern('many') async many() {
    return of(await probe.pass(), 'and', 'more');
  }
  @MessagePattern('fail') @UseFilters(DeclinedFilter) async fail(@Payload() { error }) {
    await probe.pass();
    throw error === 'declined'
      ? new Declined()
      : error === 'bug'
        ? new Error('top-secret')
        : new RpcException(error);
  }
  @EventPattern('paid')
  @Idempotent({ resumable: true, key: (event) => event.id })
  async ship(@Payload() event, @CurrentExecution() execution: Execution) {
    await probe.pass();
    if (event.failFirst && execution.attempt === 1) throw new Error('the courier is down');
    execution.onCommit((manager) => manager.insert(Order, { item: event.id }));
  }
  @EventPattern('paid') @Idempotent({ key: (event) => event.id }) notify(@Payload() event) {
    handled.push(event.id);
  }
  @EventPattern('hasty') @Idempotent({ waitMs: 0 }) hasty() {
    return probe.pass();
  }
}

describe('microservices over TCP', () => {
  const held = useDatabase();
  const clients: ClientProxy[] = [];
  const events: string[] = [];

  beforeAll(async () => {
    for (let i = 0; i < 2; i++) {
      const module = appModule(held.database, {
        controllers: [Messages],
        providers: [{ provide: APP_INTERCEPTOR, useClass: ClassSerializerInterceptor }],
      });
      const options = { host: '127.0.0.1', port: 0 };
      const app = held.closeLater(
        await NestFactory.createMicroservice(module, { transport: Transport.TCP, options, logger: false }),
      );
      await app.listen();
      for (const name of ['executed', 'replayed'] as const)
        app.get(IdempotencyService).on(name, ({ key }) => events.push(`${name} ${key}`));
      const { port } = app.unwrap<import('node:net').Server>().address() as { port: number };
      clients.push(
        held.closeLater(
          ClientProxyFactory.create({ transport: Transport.TCP, options: { ...options, port } }),
        ),
      );
    }
  });

  const ask = (instance: number, pattern: unknown, data: object) =>
    lastValueFrom(clients[instance]!.send(pattern, data).pipe(toArray())).catch((error) => ({ error }));
  const twice = async (pattern: string, data: object = {}) => {
    const message = { idempotencyKey: newKey(), ...data };
    return [await ask(0, pattern, message), await ask(1, pattern, message)];
  };

  it('keeps its own arguments from a pipe that checks a schema', async () => {
    expect(await twice('schema', { amount: 1 })).toEqual([[1], [1]]);
  });
  const seen = (event: string) => eventually(() => events.includes(event));

  it('replays a reply as it was after interceptors, and stores no excluded field', async () => {
    expect(await twice('pay')).toEqual([[{ data: { run: 1 } }], [{ data: { run: 1 } }]]);
    expect(await held.storedText()).not.toContain('top-secret');
  });

  it('replays whatever the order of the members of a pattern', async () => {
    const data = { idempotencyKey: newKey() };
    expect([await ask(0, { cmd: 'pay', v: 1 }, data), await ask(1, { v: 1, cmd: 'pay' }, data)]).toEqual([
      [1],
      [1],
    ]);
  });

  it('adds its code to a refusal that a filter has reshaped', async () => {
    expect(await ask(0, 'reshaped', {})).toEqual({
      error: { problem: 'refused', statusCode: 400, code: 'idempotency_key_required' },
    });
  });

  it('forgets a refusal that an interceptor has retried', async () => {
    const data = { idempotencyKey: newKey() };
    probe.close();
    const answers = Promise.all([ask(0, 'patient', data), ask(1, 'patient', data)]);
    await eventually(() => refusals > 0);
    probe.open();
    expect(await answers).toEqual([[1], [1]]);
  });

  it('replays every value of an Observable', async () => {
    expect(await twice('many')).toEqual([
      [1, 'and', 'more'],
      [1, 'and', 'more'],
    ]);
  });

  it('pipes the data to a handler without decorators, and frees the key when the pipe refuses', async () => {
    const idempotencyKey = newKey();
    expect(await ask(0, 'bare', { idempotencyKey, amount: 'x' })).toHaveProperty('error');
    expect(await ask(1, 'bare', { idempotencyKey, amount: 1 })).toEqual([{ run: 1, transformed: true }]);
  });

  it.each([
    ['no stock', { status: 'error', message: 'no stock' }, 1],
    [{ statusCode: 402, reason: 'funds' }, { statusCode: 402, reason: 'funds' }, 1],
    ['declined', { declined: expect.any(String) }, 1],
    ['bug', { status: 'error', message: 'Internal server error' }, 1],
    [{ statusCode: 503 }, { statusCode: 503 }, 1],
  ])('gives the error %j to both callers as the filters made it', async (error, expected, runs) => {
    const [first, second] = await twice('fail', { error });
    expect([first, second, probe.runs]).toEqual([{ error: expected }, first, runs]);
  });

  it('refuses a missing key, a running one, and other data or another pattern', async () => {
    const idempotencyKey = newKey();
    expect(await ask(0, 'pay', {})).toMatchObject({
      error: { statusCode: 400, code: 'idempotency_key_required' },
    });
    probe.close();
    const first = ask(0, 'pay', { idempotencyKey });
    await probe.entered();
    expect(await ask(1, 'pay', { idempotencyKey })).toMatchObject({
      error: { code: 'request_in_progress', retryAfter: 1 },
    });
    const conflict = { error: { code: 'idempotency_conflict' } };
    expect(await ask(1, 'pay', { idempotencyKey, n: 2 })).toMatchObject(conflict);
    expect(await ask(1, 'many', { idempotencyKey })).toMatchObject(conflict);
    probe.open();
    await first;
    expect(probe.runs).toBe(1);
  });

  it.each([false, true])(
    'has each handler take an event once, when a duplicate meets a first delivery (that fails: %s)',
    async (failFirst) => {
      const event = { id: newKey(), failFirst };
      probe.close();
      clients[0]!.emit('paid', event);
      await probe.entered();
      clients[1]!.emit('paid', event);
      await seen(`replayed ${event.id}#Messages.notify`);
      probe.open();
      await seen(`${failFirst ? 'executed' : 'replayed'} ${event.id}#Messages.ship`);
      expect([probe.runs, await held.countOrders(event.id)]).toEqual([failFirst ? 2 : 1, 1]);
      expect(handled.filter((id) => id === event.id)).toHaveLength(1);
    },
  );

  it('handles an event that arrives during a shutdown, and refuses a request', async () => {
    const transport = {
      transport: Transport.TCP as const,
      options: { host: '127.0.0.1', port: await freePort() },
    };
    const app = await NestFactory.create(appModule(held.database, { controllers: [Messages] }), {
      logger: false,
    });
    app.connectMicroservice(transport);
    await app.startAllMicroservices();
    const client = held.closeLater(ClientProxyFactory.create(transport));
    probe.close();
    client.emit('hasty', { idempotencyKey: newKey() });
    await probe.entered();
    const closed = app.close();
    await eventually(() => app.get(IdempotencyEngine).pending.isStopping);
    await expect(lastValueFrom(client.send('pay', { idempotencyKey: newKey() }))).rejects.toMatchObject({
      code: 'idempotency_store_unavailable',
    });
    client.emit('hasty', { idempotencyKey: newKey() });
    await probe.entered(2);
    probe.open();
    await closed;
  });

  it('logs an event that it gives up on', async () => {
    const logged = jest.spyOn(Logger.prototype, 'error');
    const event = { idempotencyKey: newKey() };
    probe.close();
    for (const client of clients) client.emit('hasty', event);
    await eventually(() =>
      logged.mock.calls.join().includes('Messages.hasty did not handle an event: request_in_progress'),
    );
    await probe.entered();
    logged.mockRestore();
    expect(probe.runs).toBe(1);
  });
});
