import { Readable } from 'node:stream';
import { Controller, Get, Query, Res } from '@nestjs/common';
import { ApiOkResponse, ApiOperation, ApiTags } from '@nestjs/swagger';
import type { FastifyReply } from 'fastify';
import { Database } from '../../shared/mysql/database.js';
import { sql } from '../../shared/mysql/sql.js';
import { DAY_MS } from '../../shared/time.js';
import { AccountsService } from '../accounts/accounts.service.js';
import { CurrentCaller, RequiresApiKey } from '../accounts/api-key.guard.js';
import { TEST_RATE_LIMIT, TEST_RETENTION_MS } from '../accounts/api-key.js';
import { booksOf, type Caller } from '../accounts/authenticator.js';
import { invalidRequest } from '../platform/api/api-error.js';
import { ApiJsonOrCsv, asTextCell, csvFile, csvRows, wantsCsv } from '../platform/api/csv.js';
import { DtoPipe } from '../platform/api/validation.pipe.js';
import { ApiErrors } from '../platform/openapi/decorators.js';
import { Settings } from '../platform/settings.js';
import { BalanceDto, LedgerPageDto, UsageDto } from './billing.dto.js';
import { Currency } from './currency.js';
import { LedgerReader, viewOfEntry, type StoredEntry } from './ledger-reader.js';
import { formatMoney } from './money.js';
import { MAX_PERIOD_DAYS, periodOf } from './period.js';
import { DEFAULT_PAGE_ENTRIES, LedgerQueryDto, MAX_PAGE_ENTRIES, UsageQueryDto } from './query.dto.js';
import { selectUsage, SUM_COLUMNS, sumUsage, usageByKey, type UsageRow } from './usage.js';

const LEDGER_COLUMNS = [
  'number',
  'created_at',
  'kind',
  'amount',
  'balance_after',
  'product',
  'cached',
  'verification_id',
  'idempotency_key',
  'api_key_id',
  'reference',
  'reason',
] as const;

function csvRowOf(entry: StoredEntry) {
  const row = viewOfEntry(entry);
  for (const name of ['idempotency_key', 'reference', 'reason'] as const) row[name] &&= asTextCell(row[name]);
  return row;
}

@Controller('v1')
@RequiresApiKey()
@ApiTags('Account')
export class StatementController {
  constructor(
    private readonly accounts: AccountsService,
    private readonly settings: Settings,
    private readonly reader: LedgerReader,
    private readonly currency: Currency,
    private readonly database: Database,
  ) {}

  @Get('balance')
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

  @Get('ledger')
  @ApiOperation({
    summary: 'List top-ups, charges, refunds and adjustments, newest first',
    description: 'Filters combine, and days are UTC. Without `limit`, the CSV has every matching entry.',
  })
  @ApiErrors('invalid_request')
  @ApiJsonOrCsv(LedgerPageDto, 'A page of entries.')
  async listLedger(
    @CurrentCaller() caller: Caller,
    @Query(new DtoPipe(LedgerQueryDto)) query: LedgerQueryDto,
    @Res({ passthrough: true }) reply: FastifyReply,
  ): Promise<LedgerPageDto | string | Readable> {
    const { from, to } = query.month === undefined ? query : periodOf(query);
    if (from && to && from > to) throw invalidRequest('from must not be after to');
    const filter = {
      from,
      to,
      executionId: query.verification_id?.toLowerCase(),
      key: query.idempotency_key,
    };
    const read = await this.reader.pages(booksOf(caller), filter);
    const asCsv = wantsCsv(reply, query.format);
    const limit = Number(query.limit ?? (asCsv ? MAX_PAGE_ENTRIES : DEFAULT_PAGE_ENTRIES));
    const entries = await read(Number(query.cursor || Number.MAX_SAFE_INTEGER), limit + 1);
    const hasMore = entries.splice(limit).length > 0;
    if (!asCsv) {
      const next_cursor = hasMore ? String(entries.at(-1)!.number) : null;
      return { entries: entries.map(viewOfEntry), next_cursor, currency: this.currency.code };
    }

    const goesOn = hasMore && query.limit === undefined;
    const start = csvFile(reply, 'ledger', LEDGER_COLUMNS, entries.map(csvRowOf), goesOn);
    // A read that fails now breaks the connection, so the file cannot pass for whole.
    async function* whole() {
      yield start;
      for (let page = entries; (page = await read(page.at(-1)!.number, limit)).length > 0;)
        yield csvRows(LEDGER_COLUMNS, page.map(csvRowOf));
    }
    return goesOn ? Readable.from(whole(), { objectMode: false }) : start;
  }

  @Get('usage')
  @ApiOperation({
    summary: 'Sum calls, cache hits and spend by day and product, and by API key',
    description: `Days are UTC. Give \`month\`, or up to ${MAX_PERIOD_DAYS} days with \`from\` and \`to\`. The default is this month so far.`,
  })
  @ApiErrors('invalid_request')
  @ApiJsonOrCsv(UsageDto, 'The sums of the ledger.')
  async getUsage(
    @CurrentCaller() caller: Caller,
    @Query(new DtoPipe(UsageQueryDto)) query: UsageQueryDto,
    @Res({ passthrough: true }) reply: FastifyReply,
  ): Promise<UsageDto | string> {
    const period = periodOf(query);
    const rows = await this.database.rows<UsageRow>(
      sql`${selectUsage([booksOf(caller)], period, true)} ORDER BY day, product, keyId`,
    );
    const products = rows.filter(({ product }) => product !== null);
    const usage = products.map((row) => ({ day: row.day!, product: row.product!, ...sumUsage([row]) }));
    const keys = usageByKey(rows);
    if (!wantsCsv(reply, query.format))
      return { ...period, usage, keys, total: sumUsage(products), currency: this.currency.code };
    const name = `usage-${period.from}-${period.to}`;
    // No cell can be a formula: a product's id starts with a letter or a digit, and the rest are numbers.
    if (!query.by) return csvFile(reply, name, ['day', 'product', ...SUM_COLUMNS], usage);
    for (const key of keys) key.name &&= asTextCell(key.name);
    return csvFile(reply, `key-${name}`, ['api_key_id', 'name', 'ends_with', ...SUM_COLUMNS], keys);
  }
}
