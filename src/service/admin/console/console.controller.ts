import { Body, Controller, Get, Header, HttpCode, Post, Query, UseGuards } from '@nestjs/common';
import { ApiExcludeController } from '@nestjs/swagger';
import { OperatorGuard } from '../../platform/api/operator.guard.js';
import { DtoPipe } from '../../platform/api/validation.pipe.js';
import { VendorRouter } from '../../vendors/index.js';
import { AccountList } from './account-list.js';
import { Activity } from './activity.js';
import { AccountsQueryDto, ActivityQueryDto, KeySearchDto } from './console.dto.js';
import { KeySearch } from './key-search.js';

const PAGE_ACCOUNTS = 10;

const NoStore = () => Header('cache-control', 'no-store');

/** What the page shows. It is no public API: it changes together with the page. */
@Controller('console/api')
@UseGuards(OperatorGuard)
@ApiExcludeController()
export class ConsoleController {
  constructor(
    private readonly activity: Activity,
    private readonly accountList: AccountList,
    private readonly keySearch: KeySearch,
    private readonly router: VendorRouter,
  ) {}

  @Get('activity')
  @NoStore()
  overview(@Query(new DtoPipe(ActivityQueryDto)) { days }: ActivityQueryDto) {
    return this.activity.over(Number(days));
  }

  @Get('vendors')
  @NoStore()
  vendors() {
    return { routes: this.router.health() };
  }

  @Get('accounts')
  @NoStore()
  async accounts(@Query(new DtoPipe(AccountsQueryDto)) { filter, after, days }: AccountsQueryDto) {
    const found = await this.accountList.page(filter, Number(after), PAGE_ACCOUNTS + 1);
    const page = found.slice(0, PAGE_ACCOUNTS);
    const spend = await this.activity.spendOf(
      page.map(({ id }) => id),
      Number(days),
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
  keys(@Body(new DtoPipe(KeySearchDto)) { key, account }: KeySearchDto) {
    return this.keySearch.find(key, account === undefined ? undefined : Number(account));
  }
}
