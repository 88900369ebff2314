import { Controller, Get, Inject, UseGuards } from '@nestjs/common';
import { AccountId, ApiKeyGuard } from '../accounts/api-key.guard.js';
import { BillingService, RETENTION_MS } from './billing.service.js';
import { CURRENCY, formatMoney } from './money.js';

const DAY_MS = 86_400_000;

@Controller('v1/balance')
@UseGuards(ApiKeyGuard)
export class BalanceController {
  constructor(
    private readonly billing: BillingService,
    @Inject(RETENTION_MS) private readonly retentionMs: number,
  ) {}

  @Get()
  async balance(@AccountId() accountId: number) {
    const { available, held, rateLimit } = await this.billing.balance(accountId);
    return {
      available: formatMoney(available),
      held: formatMoney(held),
      currency: CURRENCY,
      rate_limit: rateLimit,
      retention_days: this.retentionMs / DAY_MS,
    };
  }
}
