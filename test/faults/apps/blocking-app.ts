// Transactional handlers that leave work behind, or block the event loop.
import 'reflect-metadata';
import { setTimeout as sleep } from 'node:timers/promises';
import { BadRequestException, Body, Controller, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { TypeOrmModule } from '@nestjs/typeorm';
import { DataSource, EntitySchema } from 'typeorm';
import { IdempotencyModule, Idempotent } from '../../../src/index.js';
import { connectionOptions } from '../../../src/shared/mysql/url.js';

const Order = new EntitySchema<{ id: number; name: string }>({
  name: 'orders',
  columns: { id: { type: 'int', primary: true, generated: true }, name: { type: 'varchar' } },
});

const block = (ms: number) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

@Controller()
class Orders {
  constructor(private readonly dataSource: DataSource) {}

  @Post('orders')
  @Idempotent({ transactional: true })
  async order(@Body() { name, sleepMs = 0, blockMs = 0 }) {
    await this.save(name);
    await sleep(sleepMs);
    if (blockMs) console.log(`Blocking for ${name}`);
    block(blockMs);
    await this.save(name);
  }

  @Post('careless')
  @Idempotent({ transactional: true })
  careless() {
    void this.save('at once');
    void sleep(50).then(() => this.save('later').catch(() => Promise.reject(new Error('wrapped'))));
    throw new BadRequestException();
  }

  @Post('bug')
  bug() {
    void Promise.reject(new Error("the app's own"));
  }

  private save(name: string) {
    return this.dataSource.getRepository(Order).save({ name });
  }
}

@Module({
  imports: [
    TypeOrmModule.forRoot({ ...connectionOptions(process.env.DATABASE_URL!), entities: [Order] }),
    IdempotencyModule.forRoot({ scope: () => 'acme' }),
  ],
  controllers: [Orders],
})
class AppModule {}

const app = await NestFactory.create(AppModule, { logger: ['error', 'warn'] });
await app.listen(0, '127.0.0.1');
console.log(`Listening on ${await app.getUrl()}`);
