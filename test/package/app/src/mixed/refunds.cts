// The half of an app that requires onceover.
import { Body, Controller, Post } from '@nestjs/common';
import { CurrentExecution, IdempotencyError, IdempotencyService, Idempotent, type Execution } from 'onceover';
import { OnceoverError } from 'onceover/client';

export { IdempotencyError, OnceoverError };

@Controller('refunds')
export class RefundsController {
  private runs = 0;

  constructor(readonly idempotency: IdempotencyService) {}

  @Post()
  @Idempotent({ resumable: true })
  async refund(@Body() body: { amount: number }, @CurrentExecution() execution: Execution) {
    return { amount: body.amount, run: await execution.step('count', async () => ++this.runs) };
  }
}
