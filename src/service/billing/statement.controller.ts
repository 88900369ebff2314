import { Controller, Get, Headers, Query, Res, UseGuards } from '@nestjs/common';
import { stringify } from 'csv-stringify/sync';
import type { FastifyReply } from 'fastify';
import { AccountId, ApiKeyGuard } from '../accounts/api-key.guard.js';
import { Database } from '../../shared/mysql/database.js';
import { LedgerReader, viewOfEntry } from './ledger-reader.js';
import { CURRENCY } from './money.js';
import { readLedgerQuery, readUsageQuery } from './statement-query.js';
import { readUsage, USAGE_COLUMNS } from './usage.js';

@Controller('v1')
@UseGuards(ApiKeyGuard)
export class StatementController {
  constructor(
    private readonly reader: LedgerReader,
    private readonly database: Database,
  ) {}

  @Get('ledger')
  async ledger(@AccountId() accountId: number, @Query() query: object) {
    const { before, limit } = readLedgerQuery(query);
    const entries = await this.reader.before(accountId, before, limit + 1);
    return {
      entries: entries.slice(0, limit).map(viewOfEntry),
      next_cursor: entries.length > limit ? String(entries[limit - 1]!.number) : null,
      currency: CURRENCY,
    };
  }

  @Get('usage')
  async usage(
    @AccountId() accountId: number,
    @Query() query: object,
    @Headers('accept') accept: string | undefined,
    @Res({ passthrough: true }) reply: FastifyReply,
  ) {
    const { from, to, format = /^text\/csv\b/i.test(accept ?? '') ? 'csv' : 'json' } = readUsageQuery(query);
    const report = await readUsage(this.database, accountId, { from, to });
    if (format === 'json') return { from, to, ...report, currency: CURRENCY };

    reply
      .type('text/csv; charset=utf-8')
      .header('content-disposition', `attachment; filename="usage-${from}-${to}.csv"`);
    // No cell can be a formula: a product's id starts with a letter or a digit, and the rest are numbers.
    return stringify(report.usage, {
      header: true,
      columns: [...USAGE_COLUMNS],
      record_delimiter: 'windows',
    });
  }
}
