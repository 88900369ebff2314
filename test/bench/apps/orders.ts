// One trivial route, protected as PROTECTION says, and one that is never protected.
import { Body, Controller, Get, Module, Post } from '@nestjs/common';
import 'reflect-metadata';
import { createApp, listen, typeOrm } from './listen.js';
import { protection } from './protection.js';
import { TextbookKey } from './textbook.js';

const { decorator, imports } = protection();

@Controller()
class OrdersController {
  private runs = 0;

  @Post('orders')
  @decorator
  create(@Body() order: { item: string; echo?: true }) {
    return { id: ++this.runs, status: 'created', order: order.echo ? order : order.item };
  }

  @Post('plain')
  plain(@Body() order: { item: string }) {
    return { status: 'created', order: order.item };
  }

  @Get('runs')
  count() {
    return { runs: this.runs };
  }
}

@Module({ imports: [typeOrm([TextbookKey]), ...imports], controllers: [OrdersController] })
class AppModule {}

await listen(await createApp(AppModule));
