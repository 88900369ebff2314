import { Controller, Get, Query, Res } from '@nestjs/common';
import { ApiOkResponse, ApiOperation, ApiTags } from '@nestjs/swagger';
import type { FastifyReply } from 'fastify';
import { AccountId, RequiresApiKey } from '../accounts/api-key.guard.js';
import { Database } from '../../shared/mysql/database.js';
import { ApiJsonOrCsv, csvFile, wantsCsv } from '../platform/api/csv.js';
import { DtoPipe } from '../platform/api/validation.pipe.js';
import { ApiErrors } from '../platform/openapi/decorators.js';
import {
  DEFAULT_PAGE_ENTRIES,
  LedgerPageDto,
  LedgerQueryDto,
  UsageDto,
  UsageQueryDto,
} from './billing.dto.js';
import { LedgerReader, viewOfEntry } from './ledger-reader.js';
import { Currency } from './currency.js';
import { MAX_PERIOD_DAYS, periodOf } from './period.js';
import { readUsage, USAGE_COLUMNS } from './usage.js';

@Controller('v1')
@RequiresApiKey()
@ApiTags('Account')
@ApiErrors('invalid_request')
export class StatementController {
  constructor(
    private readonly reader: LedgerReader,
    private readonly currency: Currency,
    private readonly database: Database,
  ) {}

  @Get('ledger')
  @ApiOperation({ summary: 'List top-ups, charges, refunds and adjustments, newest first' })
  @ApiOkResponse({ description: 'A page of entries.', type: LedgerPageDto })
  async listLedger(
    @AccountId() accountId: number,
    @Query(new DtoPipe(LedgerQueryDto)) query: LedgerQueryDto,
  ): Promise<LedgerPageDto> {
    const limit = Number(query.limit ?? DEFAULT_PAGE_ENTRIES);
    const before = Number(query.cursor || Number.MAX_SAFE_INTEGER);
    const entries = await this.reader.before(accountId, before, limit + 1);
    return {
      entries: entries.slice(0, limit).map(viewOfEntry),
      next_cursor: entries.length > limit ? String(entries[limit - 1]!.number) : null,
      currency: this.currency.code,
    };
  }

  @Get('usage')
  @ApiOperation({
    summary: 'Sum calls, cache hits and spend by day and product',
    description: `Days are UTC. Give \`month\`, or up to ${MAX_PERIOD_DAYS} days with \`from\` and \`to\`. The default is this month so far.`,
  })
  @ApiJsonOrCsv(UsageDto, 'The sums of the ledger.')
  async getUsage(
    @AccountId() accountId: number,
    @Query(new DtoPipe(UsageQueryDto)) query: UsageQueryDto,
    @Res({ passthrough: true }) reply: FastifyReply,
  ): Promise<UsageDto | string> {
    const report = await readUsage(this.database, accountId, periodOf(query));
    if (!wantsCsv(reply, query.format)) return { ...report, currency: this.currency.code };
    // No cell can be a formula: a product's id starts with a letter or a digit, and the rest are numbers.
    return csvFile(reply, `usage-${report.from}-${report.to}`, USAGE_COLUMNS, report.usage);
  }
}
