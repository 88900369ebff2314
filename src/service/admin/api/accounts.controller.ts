import { Body, Controller, Get, Param, Patch, Post, UseInterceptors } from '@nestjs/common';
import { ApiCreatedResponse, ApiOkResponse, ApiOperation, ApiParam } from '@nestjs/swagger';
import { Idempotent } from '../../../index.js';
import { parseName } from '../../accounts/account-name.js';
import { parseMoney } from '../../billing/money.js';
import { invalidRequest } from '../../platform/api/api-error.js';
import { DtoPipe } from '../../platform/api/validation.pipe.js';
import { ApiWriteErrors } from '../../platform/openapi/decorators.js';
import { AccountActions } from '../actions/account-actions.js';
import {
  AccountChangesDto,
  AccountDto,
  AccountsDto,
  CreatedAccountDto,
  NewAccountDto,
} from '../dto/account.dto.js';
import { ACCOUNT_PARAM, parsed } from '../dto/fields.js';
import { ADMIN_WRITES, RequestActor, RequiresAdminToken } from './admin.guard.js';
import { NewKeyInterceptor } from './new-key.interceptor.js';

@Controller('admin/accounts')
@RequiresAdminToken()
export class AccountsController {
  constructor(private readonly accounts: AccountActions) {}

  @Post()
  @Idempotent(ADMIN_WRITES)
  @UseInterceptors(NewKeyInterceptor)
  @ApiOperation({ summary: 'Create an account, with its first API key' })
  @ApiCreatedResponse({ description: 'The account.', type: CreatedAccountDto })
  @ApiWriteErrors('name_in_use', 'currency_changed')
  createAccount(
    @RequestActor() actor: string,
    @Body(new DtoPipe(NewAccountDto)) body: NewAccountDto,
  ): Promise<CreatedAccountDto> {
    return this.accounts.create(actor, {
      name: parsed('name', parseName, body.name),
      credit: parsed('credit', parseMoney, body.credit),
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
  @Idempotent(ADMIN_WRITES)
  @ApiOperation({ summary: 'Suspend or resume an account, or change its rate limit' })
  @ApiParam(ACCOUNT_PARAM)
  @ApiOkResponse({ description: 'The account.', type: AccountDto })
  @ApiWriteErrors()
  updateAccount(
    @RequestActor() actor: string,
    @Param('id') account: string,
    @Body(new DtoPipe(AccountChangesDto)) { suspended, rate_limit }: AccountChangesDto,
  ): Promise<AccountDto> {
    if (suspended === undefined && rate_limit === undefined)
      throw invalidRequest('give suspended or rate_limit');
    return this.accounts.update(actor, account, { suspended, rate_limit });
  }
}
