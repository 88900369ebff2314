import { Controller, UseGuards, UseInterceptors, UsePipes } from '@nestjs/common';
import { Ctx, EventPattern, MessagePattern, Payload } from '@nestjs/microservices';
import { connect, type Channel, type ChannelModel } from 'amqplib';
import { lastValueFrom } from 'rxjs';
import { CurrentExecution, Idempotent, type IdempotentOptions } from '../../src/index.js';
import { rabbitmqOptions } from '../support/brokers/options.js';
import { startRabbitmq, useServer } from '../support/brokers/servers.js';
import { eventually, newKey, Order } from '../support/library-app.js';
import type { useServices } from './services.js';

export const ack = (context, allUpTo = false) => context.getChannelRef().ack(context.getMessage(), allUpTo);

/** A RabbitMQ server for the enclosing `describe`. */
export function useQueues(services: ReturnType<typeof useServices>) {
  const server = useServer(startRabbitmq);
  let connection: ChannelModel, channel: Channel;
  beforeAll(async () => {
    connection = await connect(`amqp://127.0.0.1:${server.port}`);
    // The server stops first.
    channel = await connection.on('error', () => undefined).createChannel();
  });

  /** A queue of its own, whose consumer takes one message at a time and saves an order for each. */
  return async function consumer(setup, mode: IdempotentOptions = {}, options: object = {}) {
    const { inHandler, inCommit, interceptors = [], pipes = [], siblings = [], queueArguments } = setup;
    const seen = { runs: 0, ends: 0 };
    const handle = async ({ item }, context, execution) => {
      const run = ++seen.runs;
      execution.onCommit(async (manager) => {
        await inCommit?.(run);
        await manager.insert(Order, { item });
      });
      await inHandler?.(context, run, execution);
      return { run };
    };

    @Controller()
    @UseGuards(...(setup.guards ?? []))
    @UseInterceptors(...interceptors)
    @UsePipes(...pipes)
    @Idempotent(mode)
    class Orders {
      @EventPattern('paid') paid(@Payload() data, @Ctx() context, @CurrentExecution() execution) {
        return handle(data, context, execution);
      }
      @MessagePattern({ role: 'shop', cmd: 'pay' }) pay(
        @Payload() data,
        @Ctx() context,
        @CurrentExecution() execution,
      ) {
        return handle(data, context, execution);
      }
    }
    @Controller()
    class End {
      @EventPattern('end') end(@Ctx() context) {
        ack(context);
        seen.ends++;
      }
    }

    const queue = newKey();
    await channel.assertQueue(`${queue}.dead`);
    const transport = rabbitmqOptions(server.port, queue, { noAck: false, prefetchCount: 1, ...options });
    Object.assign(transport.options.queueOptions, { arguments: queueArguments });
    const app = await services.serve(transport, { controllers: [...siblings, Orders, End] });
    const client = services.client(rabbitmqOptions(server.port, queue, { noAssert: true }));
    const event = { idempotencyKey: newKey(), item: queue };
    const emit = (data: object = event, pattern = 'paid') => lastValueFrom(client.emit(pattern, data));
    const count = async (name: string) => (await channel.checkQueue(name)).messageCount;
    return {
      app,
      client,
      event,
      seen,
      emit,
      waiting: () => count(queue),
      consumers: async () => (await channel.checkQueue(queue)).consumerCount,
      /** The broker then cancels the consumer. */
      async recreate() {
        await channel.deleteQueue(queue);
        await channel.assertQueue(queue, transport.options.queueOptions);
      },
      /** A last message arrives only once those before it are settled, and on a channel that is still open. */
      async expectEnd(this: void, expected: { runs: number; rows: number; dead: number }) {
        await emit({}, 'end');
        await eventually(async () => seen.ends === 1 && (await count(`${queue}.dead`)) >= expected.dead);
        const found = {
          runs: seen.runs,
          rows: await services.countOrders(queue),
          dead: await count(`${queue}.dead`),
        };
        expect([found, await count(queue)]).toEqual([expected, 0]);
      },
    };
  };
}
