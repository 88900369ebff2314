import { Controller, Get, Query, Res } from '@nestjs/common';
import { ApiOkResponse, ApiOperation } from '@nestjs/swagger';
import type { FastifyReply } from 'fastify';
import { DEFAULT_PAGE_ENTRIES, PageQueryDto, PeriodQueryDto } from '../../billing/query.dto.js';
import { periodOf } from '../../billing/period.js';
import { SUM_COLUMNS } from '../../billing/usage.js';
import { ApiJsonOrCsv, asTextCell, csvFile, wantsCsv } from '../../platform/api/csv.js';
import { LogPageDto } from '../dto/log.dto.js';
import { AdminUsageDto, VendorCallsDto } from '../dto/report.dto.js';
import { OperatorLog } from '../log/operator-log.js';
import { Reports } from '../reports/reports.js';
import { ReadsQuery, RequiresAdminToken } from './admin.guard.js';

@Controller('admin')
@RequiresAdminToken()
@ReadsQuery()
export class ReportsController {
  constructor(
    private readonly log: OperatorLog,
    private readonly reports: Reports,
  ) {}

  @Get('usage')
  @ApiOperation({
    summary: 'Close a month: the usage and balances of every account, suspended ones included',
  })
  @ApiJsonOrCsv(AdminUsageDto, 'The sums of the ledger.')
  async getAllUsage(
    @Query() query: PeriodQueryDto,
    @Res({ passthrough: true }) reply: FastifyReply,
  ): Promise<AdminUsageDto | string> {
    const report = await this.reports.usage(periodOf(query));
    if (!wantsCsv(reply, query.format)) return report;
    const { from, to, currency, rows } = report;
    return csvFile(
      reply,
      `accounts-${from}-${to}`,
      [
        'account',
        'name',
        'status',
        ...SUM_COLUMNS,
        'opening_balance',
        'credited',
        'closing_balance',
        'currency',
      ],
      rows.map((row) => Object.assign(row, { name: asTextCell(row.name), currency })),
    );
  }

  @Get('vendor-calls')
  @ApiOperation({ summary: 'Count the requests sent to vendors, to check their invoices' })
  @ApiJsonOrCsv(VendorCallsDto, 'The counts, by day, vendor, product, account and outcome.')
  async getVendorCalls(
    @Query() query: PeriodQueryDto,
    @Res({ passthrough: true }) reply: FastifyReply,
  ): Promise<VendorCallsDto | string> {
    const report = await this.reports.vendorCalls(periodOf(query));
    if (!wantsCsv(reply, query.format)) return report;
    const name = `vendor-calls-${report.from}-${report.to}`;
    return csvFile(reply, name, ['day', 'vendor', 'product', 'account', 'outcome', 'calls'], report.rows);
  }

  @Get('log')
  @ApiOperation({ summary: 'List what operators have done, oldest first' })
  @ApiOkResponse({ description: 'A page of entries.', type: LogPageDto })
  async listLog(@Query() query: PageQueryDto): Promise<LogPageDto> {
    const limit = Number(query.limit ?? DEFAULT_PAGE_ENTRIES);
    const entries = await this.log.after(Number(query.cursor ?? 0), limit + 1);
    return {
      entries: entries.slice(0, limit),
      next_cursor: entries.length > limit ? String(entries[limit - 1]!.number) : null,
    };
  }
}
