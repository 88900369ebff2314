import { Body, Controller, Get, HttpCode, Post, UseGuards } from '@nestjs/common';
import { AccountId, ApiKeyGuard } from '../accounts/api-key.guard.js';
import { CURRENCY, formatMoney } from '../billing/money.js';
import { Catalog } from '../catalog/index.js';
import { CurrentExecution, Idempotent, type Execution } from '../../index.js';
import { OrderPipe } from './resolve-request.pipe.js';
import { ResultTally } from './result-tally.js';
import type { Order, Verification } from './verification.js';
import { VerificationService } from './verification.service.js';

/** Room for the most products that a call may ask for, each with the largest answer that a vendor may give. */
const MAX_RESPONSE_BYTES = 4 * 1024 * 1024;

@Controller('v1')
@UseGuards(ApiKeyGuard)
export class VerificationController {
  constructor(
    private readonly verifications: VerificationService,
    private readonly catalog: Catalog,
    private readonly tally: ResultTally,
  ) {}

  @Post('verifications')
  @HttpCode(200)
  @Idempotent({ resumable: true, maxResponseBytes: MAX_RESPONSE_BYTES })
  verify(
    @Body(OrderPipe) order: Order,
    @AccountId() accountId: number,
    @CurrentExecution() execution: Execution,
  ): Promise<Verification> {
    return this.verifications.verify(execution, accountId, order).then(this.tally.add);
  }

  @Get('products')
  products() {
    const products = this.catalog.products.map(({ id, identifier, price, description }) => ({
      id,
      identifier,
      price: formatMoney(price),
      description,
    }));
    return { products, currency: CURRENCY };
  }
}
