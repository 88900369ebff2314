// A consumer that saves one row for each event, in the mode that MODE names.
import 'reflect-metadata';
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Module, UseInterceptors } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Ctx, EventPattern, Payload } from '@nestjs/microservices';
import { TypeOrmModule } from '@nestjs/typeorm';
import { tap } from 'rxjs';
import { DataSource } from 'typeorm';
import { CurrentExecution, IdempotencyModule, Idempotent } from '../../../src/index.js';
import { connectionOptions } from '../../../src/shared/mysql/url.js';

const { DATABASE_URL, TRANSPORT, TOPIC, MODE, WORK_MS, LEASE_MS, SHUTDOWN_HOOKS, MAX_IN_FLIGHT } =
  process.env;
const transport = JSON.parse(TRANSPORT!);
const INSERT = 'INSERT INTO shipments (event) VALUES (?)';

/** On RabbitMQ, a third of the events are acknowledged in the handler, a third in an interceptor, and the rest by nobody. */
function acknowledge(place: number, { id }, context) {
  if (transport.options.noAck === false && id % 3 === place)
    context.getChannelRef().ack(context.getMessage());
}

const acknowledges = {
  intercept: (call, next) =>
    next.handle().pipe(tap({ complete: () => acknowledge(1, call.getArgByIndex(0), call.getArgByIndex(1)) })),
};

@Controller()
class Shipments {
  constructor(private readonly dataSource: DataSource) {}

  @EventPattern(TOPIC)
  @UseInterceptors(acknowledges)
  @Idempotent({ key: ({ id }) => id, ...(MODE !== 'plain' && { [MODE!]: true }) })
  async ship(@Payload() event, @Ctx() context, @CurrentExecution() execution) {
    acknowledge(0, event, context);
    if (WORK_MS) await sleep(Number(WORK_MS));
    if (MODE !== 'resumable') await this.dataSource.query(INSERT, [event.id]);
    else if (event.id % 2) execution.onCommit((manager) => manager.query(INSERT, [event.id]));
    else await execution.transaction('save', (manager) => manager.query(INSERT, [event.id]));
  }
}

@Module({
  imports: [
    TypeOrmModule.forRoot({ ...connectionOptions(DATABASE_URL!), retryAttempts: 1 }),
    IdempotencyModule.forRoot({
      scope: () => 'shop',
      leaseMs: Number(LEASE_MS ?? 3000),
      maxInFlight: MAX_IN_FLIGHT ? Number(MAX_IN_FLIGHT) : undefined,
      onDeadLetter: ({ reason }) => console.log(`dead letter: ${reason}`),
    }),
  ],
  controllers: [Shipments],
})
class AppModule {}

const app = await NestFactory.createMicroservice(AppModule, { ...transport, logger: ['error'] });
if (SHUTDOWN_HOOKS) app.enableShutdownHooks();
await app.listen();
console.log('Listening');
