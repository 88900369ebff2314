import { Body, Controller, Get, HttpCode, Post, Query, UseGuards, UsePipes } from '@nestjs/common';
import { ApiExcludeController } from '@nestjs/swagger';
import { Database } from '../../../shared/mysql/database.js';
import { Currency } from '../../billing/currency.js';
import { Catalog } from '../../catalog/index.js';
import { OperatorGuard } from '../../platform/api/operator.guard.js';
import { DTO_PIPE } from '../../platform/api/validation.pipe.js';
import { VendorRouter } from '../../vendors/index.js';
import { VerificationService } from '../../verification/verification.service.js';
import { Explainer } from '../explain/explainer.js';
import { STATE_MEANINGS } from '../explain/states.js';
import { fundsOfAccounts } from '../low-funds.js';
import { TimeLimit } from '../time-limit.js';
import { pageOfAccounts } from './account-list.js';
import { Activity } from './activity.js';
import { AccountsQueryDto, ActivityQueryDto, KeySearchDto } from './console.dto.js';
import { ReplayCounter } from './replay-counter.js';

/** Well inside the time for which the page waits. */
const SCAN_MS = 4000;

/** What the page shows. It is no public API: it changes together with the page. */
@Controller('console/api')
@UseGuards(OperatorGuard)
@UsePipes(DTO_PIPE)
@ApiExcludeController()
export class ConsoleController {
  constructor(
    private readonly activity: Activity,
    private readonly catalog: Catalog,
    private readonly database: Database,
    private readonly explainer: Explainer,
    private readonly replays: ReplayCounter,
    private readonly router: VendorRouter,
    private readonly verifications: VerificationService,
    private readonly currency: Currency,
  ) {}

  @Get('activity')
  async overview(@Query() { days }: ActivityQueryDto) {
    return { ...(await this.activity.over(Number(days))), currency: this.currency.code };
  }

  @Get('vendors')
  vendors() {
    const { unrouted } = this.verifications;
    return {
      routes: this.router.health().map((route) => ({ ...route, refused: unrouted.get(route.product) ?? 0 })),
    };
  }

  @Get('accounts')
  async accounts(@Query() view: AccountsQueryDto) {
    const all = await fundsOfAccounts(this.database, this.catalog, Number(view.days));
    return { ...pageOfAccounts(all, view), currency: this.currency.code };
  }

  /** It changes nothing. A key may hold an identifier, and a POST keeps that out of proxies' logs. */
  @Post('keys')
  @HttpCode(200)
  async keys(@Body() { key, account }: KeySearchDto) {
    const found = await this.explainer.search(key, account, new TimeLimit(SCAN_MS));
    const replays = await this.replays.of(
      found.matches.flatMap(({ record }) => record?.verification_id ?? []),
    );
    const matches = found.matches.map((match) =>
      Object.assign(match, {
        meaning: STATE_MEANINGS[match.state],
        replays: (match.record && replays.get(match.record.verification_id)) ?? null,
      }),
    );
    return { ...found, matches, currency: this.currency.code };
  }
}
