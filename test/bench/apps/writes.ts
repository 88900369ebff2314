// A handler that saves two rows through repositories, in a transaction of its own, protected as PROTECTION says.
import 'reflect-metadata';
import { Body, Controller, Module, Post } from '@nestjs/common';
import { DataSource, EntitySchema } from 'typeorm';
import { createApp, listen, typeOrm } from './listen.js';
import { protection } from './protection.js';

const id = { type: Number, primary: true, generated: true } as const;
const Order = new EntitySchema<{ id: number; customer: string }>({
  name: 'orders',
  columns: { id, customer: { type: String } },
});
const Line = new EntitySchema<{ id: number; orderId: number; item: string }>({
  name: 'order_lines',
  columns: { id, orderId: { type: Number }, item: { type: String } },
});

const { decorator, imports } = protection();

@Controller()
class OrdersController {
  constructor(private readonly dataSource: DataSource) {}

  @Post('orders')
  @decorator
  create(@Body() { customer, item }: { customer: string; item: string }) {
    return this.dataSource.transaction(async (manager) => {
      const order = await manager.getRepository(Order).save({ customer });
      await manager.getRepository(Line).save({ orderId: order.id, item });
      return { id: order.id, status: 'created' };
    });
  }
}

@Module({ imports: [typeOrm([Order, Line]), ...imports], controllers: [OrdersController] })
class AppModule {}

await listen(await createApp(AppModule));
