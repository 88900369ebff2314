import { Body, Controller, Get, HttpCode, Post, UseGuards } from '@nestjs/common';
import { AccountId, ApiKeyGuard } from '../accounts/api-key.guard.js';
import { CURRENCY, formatMoney } from '../billing/money.js';
import { Catalog } from '../catalog/index.js';
import { CurrentExecution, Idempotent, type Execution } from '../../index.js';
import { ResolveRequestPipe } from './resolve-request.pipe.js';
import { ResultTally } from './result-tally.js';
import type { ResolvedRequest, Verification } from './verification.js';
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
    @Body(ResolveRequestPipe) request: ResolvedRequest,
    @AccountId() accountId: number,
    @CurrentExecution() execution: Execution,
  ): Promise<Verification> {
    return this.verifications.verify(execution, accountId, request).then(this.tally.add);
  }

  @Get('products')
  products() {
    const products = this.catalog.products.map(({ id, identifier, price, description, cacheTtlMs }) => ({
      id,
      identifier,
      price: formatMoney(price),
      description,
      cache_ttl_s: Math.max(...Object.values(cacheTtlMs)) / 1000,
    }));
    return { products, currency: CURRENCY };
  }
}
