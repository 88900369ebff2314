// An app with the library alone. Its handlers report to RECORDER_URL, so their runs are counted outside it.
import 'reflect-metadata';
import { Body, Controller, Get, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { TypeOrmModule } from '@nestjs/typeorm';
import {
  CurrentExecution,
  IdempotencyModule,
  IdempotencyService,
  Idempotent,
  type Execution,
} from '../../../src/index.js';
import { connectionOptions } from '../../../src/shared/mysql/url.js';
import { report } from './report.js';

const { DATABASE_URL, IDEMPOTENCY_LEASE_MS, SHUTDOWN_HOOKS } = process.env;
const scope = 'plain';

@Controller()
class PlainController {
  constructor(private readonly keys: IdempotencyService) {}

  @Post('payments')
  @Idempotent()
  async pay(@Body() body: { fail?: boolean }, @CurrentExecution() execution: Execution) {
    const receipt = await report(execution, 'paid');
    if (body.fail) throw new Error('It failed after paying');
    return receipt;
  }

  @Post('orders')
  @Idempotent({ resumable: true })
  async order(@CurrentExecution() execution: Execution) {
    const payment = await execution.step('pay', () => report(execution, 'paying'));
    await execution.transaction('save', async (manager) => {
      await manager.query('INSERT INTO orders (name) VALUES (?)', [execution.key.toString()]);
      await report(execution, 'writing');
    });
    await report(execution, 'written');
    return payment;
  }

  @Get('unknown')
  async unknown() {
    return (await this.keys.listUnknown({ limit: 1000 })).keys.map(({ key }) => key);
  }

  @Post('settle')
  settle(@Body() { key, receipt }: { key: string; receipt?: object }) {
    return receipt
      ? this.keys.resolve({ scope, key }, { status: 201, body: receipt })
      : this.keys.free({ scope, key });
  }
}

@Module({
  imports: [
    TypeOrmModule.forRoot({ ...connectionOptions(DATABASE_URL!), retryAttempts: 1 }),
    IdempotencyModule.forRoot({ scope: () => scope, leaseMs: Number(IDEMPOTENCY_LEASE_MS) }),
  ],
  controllers: [PlainController],
})
class PlainModule {}

const app = await NestFactory.create(PlainModule, { logger: ['error'] });
if (SHUTDOWN_HOOKS) app.enableShutdownHooks();
await app.listen(0, '127.0.0.1');
console.log(`Listening on ${await app.getUrl()}`);
