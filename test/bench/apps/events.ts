// Saves one row for each message of the transport in TRANSPORT: `Pay` exactly once, and `Refund` unprotected.
import 'reflect-metadata';
import { Controller, Module } from '@nestjs/common';
import { Ctx, EventPattern, GrpcMethod, Payload, Transport } from '@nestjs/microservices';
import { DataSource } from 'typeorm';
import { IdempotencyModule, Idempotent } from '../../../src/index.js';
import { createApp, listen, typeOrm } from './listen.js';

const options = JSON.parse(process.env.TRANSPORT!);
const On = (name: string) =>
  options.transport === Transport.GRPC ? GrpcMethod('Shop', name) : EventPattern(name);

@Controller()
class Shop {
  constructor(private readonly dataSource: DataSource) {}

  @On('Pay')
  @Idempotent({ transactional: true })
  pay(@Payload() { item }) {
    return this.save(item);
  }

  @On('Refund')
  async refund(@Payload() { item }, @Ctx() context) {
    const reply = await this.save(item);
    if (options.transport === Transport.RMQ) context.getChannelRef().ack(context.getMessage());
    return reply;
  }

  private async save(item: string) {
    await this.dataSource.query('INSERT INTO orders (item) VALUES (?)', [item]);
    return { run: 1 };
  }
}

@Module({ imports: [typeOrm(), IdempotencyModule.forRoot({ scope: () => 1 })], controllers: [Shop] })
class AppModule {}

const app = await createApp(AppModule);
app.connectMicroservice(options, { inheritAppConfig: true });
await app.init();
await app.startAllMicroservices();
await listen(app);
