// An app on the library that LIBRARY names, with the modules that take part in a shutdown. Its settings choose which.
import 'reflect-metadata';
import { Body, Controller, Get, Injectable, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { TypeOrmModule } from '@nestjs/typeorm';
import { DataSource } from 'typeorm';
import { connectionOptions } from '../../../src/shared/mysql/url.js';
import { RELEASES } from '../../support/released.js';
import { report } from './report.js';

const {
  LIBRARY,
  DATABASE_URL,
  OPTIONS = '{}',
  ENCRYPTION_KEYS,
  HOOKS,
  SIGNAL_EXIT,
  GRACE_MS,
  REDIS_PORT,
} = process.env;
const { CurrentExecution, IdempotencyModule, Idempotent } = await import(LIBRARY!);
const isFirstRelease = LIBRARY!.includes(RELEASES['0.1']);

if (SIGNAL_EXIT) (await import('signal-exit')).onExit(() => console.log('signal-exit ran'));
const redis = REDIS_PORT ? new (await import('ioredis')).Redis(Number(REDIS_PORT), '127.0.0.1') : undefined;

@Injectable()
class Counter {
  count(execution) {
    return redis?.hincrby('runs', execution.key.toString(), 1);
  }
  onModuleDestroy() {
    redis?.disconnect();
  }
}

@Module({ providers: [Counter], exports: [Counter] })
class RedisModule {}

@Controller()
class Routes {
  constructor(
    private readonly dataSource: DataSource,
    private readonly counter: Counter,
    private readonly health: HealthCheckService,
  ) {}

  @Get('health')
  check() {
    return this.health.check([]);
  }

  @Post('payments')
  @Idempotent()
  async pay(@CurrentExecution() execution, @Body() body) {
    const receipt = await report(execution, 'paid');
    await this.counter.count(execution);
    if (body?.fail) throw new Error('It failed after paying');
    return receipt;
  }

  @Post('orders')
  @Idempotent({ resumable: true })
  async order(@CurrentExecution() execution, @Body() body) {
    const payment = await execution.step('pay', () => report(execution, 'paying'));
    await execution.transaction('save', (manager) => save(manager, execution));
    await this.counter.count(execution);
    if (body?.fail && execution.attempt === 1) throw new Error('It failed after saving');
    return payment;
  }

  @Post('purchases')
  @Idempotent(isFirstRelease ? {} : { transactional: true })
  async purchase(@CurrentExecution() execution) {
    await save(this.dataSource, execution);
    const receipt = await report(execution, 'written');
    await this.counter.count(execution);
    return receipt;
  }
}

async function save(source, { key }): Promise<void> {
  await source.query('INSERT INTO orders VALUES (?, 1) ON DUPLICATE KEY UPDATE writes=writes+1', [key]);
}

@Module({
  imports: [
    TypeOrmModule.forRoot({ ...connectionOptions(DATABASE_URL!), retryAttempts: 1 }),
    IdempotencyModule.forRoot({
      scope: ({ headers }) => headers['x-tenant'] ?? 'acme',
      encryptionKeys: ENCRYPTION_KEYS ? [ENCRYPTION_KEYS] : [],
      ...(!isFirstRelease && { describe: ({ body }) => body?.label }),
      ...JSON.parse(OPTIONS),
    }),
    TerminusModule.forRoot({ gracefulShutdownTimeoutMs: Number(GRACE_MS ?? 0) }),
    RedisModule,
  ],
  controllers: [Routes],
})
class AppModule {}

const app = await NestFactory.create(AppModule, { logger: ['error', 'warn'] });
if (HOOKS) app.enableShutdownHooks();
await app.listen(0, '127.0.0.1');
console.log(`Listening on ${await app.getUrl()}`);
