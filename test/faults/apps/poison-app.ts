// Recoverable and deferred calls that save an order, of which "poison" kills the process. With OUTAGE they all fail.
import 'reflect-metadata';
import { setTimeout as sleep } from 'node:timers/promises';
import { Body, Controller, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { TypeOrmModule } from '@nestjs/typeorm';
import { DataSource } from 'typeorm';
import {
  CurrentExecution,
  Deferred,
  IdempotencyModule,
  Idempotent,
  Recoverable,
} from '../../../src/index.js';
import { connectionOptions } from '../../../src/shared/mysql/url.js';

const { DATABASE_URL, OUTAGE } = process.env;

@Controller()
class Orders {
  constructor(private readonly dataSource: DataSource) {}

  @Post('recoverable') @Idempotent({ resumable: true }) one(@CurrentExecution() execution, @Body() { item }) {
    return this.recoverable(execution, item);
  }

  @Post('deferred') @Idempotent({ transactional: true }) other(@Body() { item }) {
    return this.deferred(item);
  }

  @Recoverable('recoverable', { maxTries: 1 }) recoverable(execution, item: string) {
    return execution.transaction('save', () => this.save(item));
  }

  @Deferred('deferred', { maxTries: 2 }) deferred(item: string) {
    return this.save(item);
  }

  private async save(item: string) {
    if (OUTAGE) throw new Error('An outage');
    if (item === 'poison') process.kill(process.pid, 'SIGKILL');
    await sleep(50);
    await this.dataSource.query('INSERT INTO orders (item) VALUES (?)', [item]);
  }
}

@Module({
  imports: [
    TypeOrmModule.forRoot({ ...connectionOptions(DATABASE_URL!), poolSize: 30 }),
    IdempotencyModule.forRoot({ scope: () => 'acme', watch: !OUTAGE }),
  ],
  controllers: [Orders],
})
class AppModule {}

const app = await NestFactory.create(AppModule, { logger: false });
await app.listen(0, '127.0.0.1');
console.log(`Listening on ${await app.getUrl()}`);
