import { Body, Controller, Get, Param, Patch, Post, UseInterceptors } from '@nestjs/common';
import { ApiCreatedResponse, ApiOkResponse, ApiOperation, ApiParam } from '@nestjs/swagger';
import { parseName } from '../../accounts/account-name.js';
import { parseMoney } from '../../billing/money.js';
import { invalidRequest, parsed } from '../../platform/api/api-error.js';
import { AccountActions } from '../actions/account-actions.js';
import { FundsActions } from '../actions/funds-actions.js';
import {
  AccountChangesDto,
  AccountDto,
  AccountsDto,
  CreatedAccountDto,
  NewAccountDto,
} from '../dto/account.dto.js';
import { ACCOUNT_PARAM } from '../dto/fields.js';
import { AdjustmentDto, CreditDto, RefundDto, RefundRequestDto, TopUpDto } from '../dto/funds.dto.js';
import { AdminWrite, RequestActor, RequiresAdminToken } from './admin.guard.js';
import { NewKeyInterceptor } from './new-key.interceptor.js';

@Controller('admin/accounts')
@RequiresAdminToken()
export class AccountsController {
  constructor(
    private readonly accounts: AccountActions,
    private readonly funds: FundsActions,
  ) {}

  @Post()
  @AdminWrite('Create an account, with its first API key', 'name_in_use', 'currency_changed')
  @UseInterceptors(NewKeyInterceptor)
  @ApiCreatedResponse({ description: 'The account.', type: CreatedAccountDto })
  createAccount(@RequestActor() actor: string, @Body() body: NewAccountDto) {
    return this.accounts.create(actor, {
      name: parsed('name', parseName, body.name),
      credit: parsed('credit', parseMoney, body.credit ?? '0'),
      rateLimit: body.rate_limit,
    });
  }

  @Get()
  @ApiOperation({ summary: 'List the accounts' })
  @ApiOkResponse({ description: 'Every account, in order of id.', type: AccountsDto })
  async listAccounts(): Promise<AccountsDto> {
    return { accounts: await this.accounts.list() };
  }

  @Get(':id')
  @ApiOperation({ summary: 'Read an account' })
  @ApiParam(ACCOUNT_PARAM)
  @ApiOkResponse({ description: 'The account.', type: AccountDto })
  getAccount(@Param('id') account: string): Promise<AccountDto> {
    return this.accounts.show(account);
  }

  @Patch(':id')
  @AdminWrite('Suspend or resume an account, or change its rate limit')
  @ApiParam(ACCOUNT_PARAM)
  @ApiOkResponse({ description: 'The account.', type: AccountDto })
  updateAccount(
    @RequestActor() actor: string,
    @Param('id') account: string,
    @Body() { suspended, rate_limit }: AccountChangesDto,
  ) {
    if (suspended === undefined && rate_limit === undefined)
      throw invalidRequest('give suspended or rate_limit');
    return this.accounts.update(actor, account, { suspended, rate_limit });
  }

  @Post(':id/top-ups')
  @AdminWrite('Add funds, once for each reference', 'reference_in_use', 'currency_changed')
  @ApiParam(ACCOUNT_PARAM)
  @ApiCreatedResponse({ description: 'The top-up.', type: CreditDto })
  createTopUp(@RequestActor() actor: string, @Param('id') account: string, @Body() body: TopUpDto) {
    return this.funds.topUp(actor, account, body);
  }

  @Post(':id/adjustments')
  @AdminWrite(
    'Correct a balance with a new ledger entry',
    'insufficient_funds',
    'reference_in_use',
    'currency_changed',
  )
  @ApiParam(ACCOUNT_PARAM)
  @ApiCreatedResponse({ description: 'The adjustment.', type: CreditDto })
  createAdjustment(@RequestActor() actor: string, @Param('id') account: string, @Body() body: AdjustmentDto) {
    return this.funds.adjust(actor, account, body);
  }

  @Post(':id/refunds')
  @AdminWrite("Give back a call's charges, once each")
  @ApiParam(ACCOUNT_PARAM)
  @ApiCreatedResponse({ description: 'The refund.', type: RefundDto })
  createRefund(@RequestActor() actor: string, @Param('id') account: string, @Body() body: RefundRequestDto) {
    return this.funds.refund(actor, account, body);
  }
}
