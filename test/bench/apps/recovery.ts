// A recoverable method that saves a row. With OUTAGE it fails first, and this instance recovers nothing.
import 'reflect-metadata';
import { Body, Controller, HttpException, Module, Post } from '@nestjs/common';
import {
  CurrentExecution,
  IdempotencyModule,
  Idempotent,
  Recoverable,
  type Execution,
} from '../../../src/index.js';
import { createApp, listen, typeOrm } from './listen.js';

const { OUTAGE } = process.env;

@Controller()
class OrdersController {
  @Post('orders')
  @Idempotent({ resumable: true })
  create(@Body() order: { item: string }, @CurrentExecution() execution: Execution) {
    return this.place(execution, order);
  }

  @Recoverable('orders.place')
  async place(execution: Execution, { item }: { item: string }) {
    if (OUTAGE) throw new HttpException('outage', 502);
    await execution.transaction('save', async (manager) => {
      await manager.query('INSERT INTO orders (item) VALUES (?)', [item]);
    });
  }
}

@Module({
  imports: [typeOrm(), IdempotencyModule.forRoot({ scope: () => 1, watch: !OUTAGE })],
  controllers: [OrdersController],
})
class AppModule {}

await listen(await createApp(AppModule));
