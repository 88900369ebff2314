import { Controller, Get, UseGuards } from '@nestjs/common';
import { AccountId, ApiKeyGuard } from '../accounts/api-key.guard.js';
import { Settings } from '../platform/settings.js';
import { BillingService } from './billing.service.js';
import { CURRENCY, formatMoney } from './money.js';

const DAY_MS = 86_400_000;

@Controller('v1/balance')
@UseGuards(ApiKeyGuard)
export class BalanceController {
  constructor(
    private readonly billing: BillingService,
    private readonly settings: Settings,
  ) {}

  @Get()
  async balance(@AccountId() accountId: number) {
    const { available, held, rateLimit } = await this.billing.balance(accountId);
    return {
      available: formatMoney(available),
      held: formatMoney(held),
      currency: CURRENCY,
      rate_limit: rateLimit,
      retention_days: this.settings.retentionMs / DAY_MS,
    };
  }
}
