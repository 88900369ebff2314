import { Controller, Get } from '@nestjs/common';
import { ApiOkResponse, ApiOperation, ApiTags } from '@nestjs/swagger';
import { DAY_MS } from '../../shared/time.js';
import { AccountsService } from '../accounts/accounts.service.js';
import { CurrentCaller, RequiresApiKey } from '../accounts/api-key.guard.js';
import { TEST_RATE_LIMIT, TEST_RETENTION_MS } from '../accounts/api-key.js';
import type { Caller } from '../accounts/authenticator.js';
import { Settings } from '../platform/settings.js';
import { BalanceDto } from './billing.dto.js';
import { Currency } from './currency.js';
import { formatMoney } from './money.js';

@Controller('v1/balance')
@RequiresApiKey()
@ApiTags('Account')
export class BalanceController {
  constructor(
    private readonly accounts: AccountsService,
    private readonly currency: Currency,
    private readonly settings: Settings,
  ) {}

  @Get()
  @ApiOperation({ summary: 'Read the balance' })
  @ApiOkResponse({ description: 'The balance.', type: BalanceDto })
  async getBalance(@CurrentCaller() { accountId, isTest }: Caller): Promise<BalanceDto> {
    const { balance, held, rateLimit } = await this.accounts.find(accountId);
    return {
      available: formatMoney(balance - held),
      held: formatMoney(held),
      currency: this.currency.code,
      rate_limit: isTest ? TEST_RATE_LIMIT : rateLimit,
      retention_days: (isTest ? TEST_RETENTION_MS : this.settings.retentionMs) / DAY_MS,
    };
  }
}
