import { Body, Controller, Get, Header, HttpCode, Post, Query, UseGuards } from '@nestjs/common';
import { ApiError } from '../../platform/api/api-error.js';
import { OperatorGuard } from '../../platform/api/operator.guard.js';
import { VendorRouter } from '../../vendors/index.js';
import { AccountList } from './account-list.js';
import { Activity } from './activity.js';
import { KeySearch } from './key-search.js';

const PAGE_ACCOUNTS = 10;
const MAX_DAYS = 90;
const MAX_ID = 2 ** 32 - 1;

const NoStore = () => Header('cache-control', 'no-store');

function wholeNumber(name: string, value: unknown, least: number, most: number): number {
  const number = /^\d+$/.test(String(value)) ? Number(value) : NaN;
  if (number >= least && number <= most) return number;
  throw new ApiError('invalid_request', `${name} must be a whole number from ${least} to ${most}`);
}

/** What the page shows. It is no public API: it changes together with the page. */
@Controller('console/api')
@UseGuards(OperatorGuard)
export class ConsoleController {
  constructor(
    private readonly activity: Activity,
    private readonly accountList: AccountList,
    private readonly keySearch: KeySearch,
    private readonly router: VendorRouter,
  ) {}

  @Get('activity')
  @NoStore()
  overview(@Query('days') days: unknown = 30) {
    return this.activity.over(wholeNumber('days', days, 1, MAX_DAYS));
  }

  @Get('vendors')
  @NoStore()
  vendors() {
    return { routes: this.router.health() };
  }

  @Get('accounts')
  @NoStore()
  async accounts(@Query() { filter = '', after = 0, days = 30 }: Record<string, unknown>) {
    if (typeof filter !== 'string') throw new ApiError('invalid_request', 'filter must be given once');
    const length = wholeNumber('days', days, 1, MAX_DAYS);
    const found = await this.accountList.page(
      filter,
      wholeNumber('after', after, 0, MAX_ID),
      PAGE_ACCOUNTS + 1,
    );
    const page = found.slice(0, PAGE_ACCOUNTS);
    const spend = await this.activity.spendOf(
      page.map(({ id }) => id),
      length,
    );
    return {
      accounts: page.map((account) => ({ ...account, spend: spend.get(account.id) ?? '0' })),
      next: found.length > page.length ? page.at(-1)!.id : null,
    };
  }

  /** It changes nothing. A key may hold an identifier, and a POST keeps that out of proxies' logs. */
  @Post('keys')
  @HttpCode(200)
  @NoStore()
  keys(@Body('key') key: unknown, @Body('account') account: unknown) {
    if (typeof key !== 'string') throw new ApiError('invalid_request', 'key must be text');
    return this.keySearch.find(
      key,
      account === undefined ? undefined : wholeNumber('account', account, 1, MAX_ID),
    );
  }
}
