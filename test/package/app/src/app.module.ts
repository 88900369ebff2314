import { Body, Controller, Module, Post } from '@nestjs/common';
import { CurrentExecution, Idempotent, type Execution } from 'onceover';
import { storage } from './storage.js';

@Controller('refunds')
export class RefundsController {
  runs = 0;

  @Post()
  @Idempotent({ resumable: true })
  async refund(@Body() body: { amount: number }, @CurrentExecution() execution: Execution) {
    const run = await execution.step('count', async () => ++this.runs);
    return { amount: body.amount, run };
  }
}

@Module({ imports: storage(), controllers: [RefundsController] })
export class AppModule {}
