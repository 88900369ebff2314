import { ApiProperty, ApiPropertyOptional, ApiSchema } from '@nestjs/swagger';
import { MustBe, Optional, Text } from '../catalog/index.js';
import { Digits } from '../platform/api/validation.pipe.js';
import { ApiCount, ApiCurrency, ApiMoney, ApiNullableText } from '../platform/openapi/decorators.js';
import { ENTRY_KINDS, type EntryKind } from './billing.entities.js';
import { isDay } from './period.js';

export const DEFAULT_PAGE_ENTRIES = 100;
const MAX_PAGE_ENTRIES = 1000;

@ApiSchema({ name: 'Balance' })
export class BalanceDto {
  @ApiMoney('What new calls can spend.')
  available!: string;

  @ApiMoney('Set aside for calls that are running.')
  held!: string;

  @ApiCurrency()
  currency!: string;

  @ApiCount('The most paid calls per second.')
  rate_limit!: number;

  @ApiProperty({ description: 'How long a new idempotency key replays. It may be a fraction.' })
  retention_days!: number;
}

export class LedgerQueryDto {
  @ApiPropertyOptional({
    type: 'integer',
    minimum: 1,
    maximum: MAX_PAGE_ENTRIES,
    default: DEFAULT_PAGE_ENTRIES,
    description: 'Entries on a page.',
  })
  @Optional()
  @Digits(1, MAX_PAGE_ENTRIES)
  limit?: string;

  @ApiPropertyOptional({ description: 'The `next_cursor` of the page before.' })
  @Optional()
  @Text('the next_cursor of the page before', /^\d{0,15}$/)
  cursor?: string;
}

@ApiSchema({ name: 'LedgerEntry' })
export class LedgerEntryDto {
  @ApiCount("Counts the account's entries from 1, with no gaps.")
  number!: number;

  @ApiProperty({ type: String, enum: ENTRY_KINDS })
  kind!: EntryKind;

  @ApiMoney('Negative for a charge.')
  amount!: string;

  @ApiMoney('Includes what is held.')
  balance_after!: string;

  @ApiNullableText('Null unless it is a charge or a refund.')
  product!: string | null;

  @ApiProperty({ type: Boolean, nullable: true, description: 'Null unless it is a charge.' })
  cached!: boolean | null;

  @ApiNullableText('Null unless it is a charge or a refund.')
  verification_id!: string | null;

  @ApiNullableText(
    'Null unless it is a charge or a refund, and for a call that `bulk` made or that was erased.',
  )
  idempotency_key!: string | null;

  @ApiNullableText('Names the payment of a top-up, or an adjustment.')
  reference!: string | null;

  @ApiNullableText('Why an adjustment was made.')
  reason!: string | null;

  @ApiProperty({ format: 'date-time' })
  created_at!: string;
}

@ApiSchema({ name: 'LedgerPage' })
export class LedgerPageDto {
  @ApiProperty({ type: [LedgerEntryDto] })
  entries!: LedgerEntryDto[];

  @ApiNullableText('Null on the last page.')
  next_cursor!: string | null;

  @ApiCurrency()
  currency!: string;
}

export class UsageQueryDto {
  @ApiPropertyOptional({ description: 'Such as 2027-01.', pattern: '^\\d{4}-\\d\\d$' })
  @Optional()
  @MustBe('a month such as 2027-01', (month) => isDay(`${month as string}-01`))
  month?: string;

  @ApiPropertyOptional({ format: 'date', description: "The first day. Default: the first of `to`'s month." })
  @Optional()
  @MustBe('a day such as 2027-01-01', isDay)
  from?: string;

  @ApiPropertyOptional({ format: 'date', description: 'The last day. Default: today.' })
  @Optional()
  @MustBe('a day such as 2027-01-31', isDay)
  to?: string;

  @ApiPropertyOptional({ enum: ['json', 'csv'], description: '`Accept: text/csv` also gives CSV.' })
  @Optional()
  @Text('json or csv', /^(json|csv)$/)
  format?: string;
}

@ApiSchema({ name: 'UsageTotal' })
export class UsageTotalDto {
  @ApiCount('Results that were charged.')
  calls!: number;

  @ApiCount('Those of them that came from the cache.')
  cache_hits!: number;

  @ApiMoney('The sum of the charges.')
  charged!: string;

  @ApiMoney('The sum of the refunds, on the day that they were made.')
  refunded!: string;

  @ApiMoney('Charged less refunded.')
  spend!: string;
}

@ApiSchema({ name: 'UsageRow' })
export class UsageRowDto extends UsageTotalDto {
  @ApiProperty({ format: 'date' })
  day!: string;

  @ApiProperty()
  product!: string;
}

export class PeriodDto {
  @ApiProperty({ format: 'date' })
  from!: string;

  @ApiProperty({ format: 'date' })
  to!: string;
}

@ApiSchema({ name: 'Usage' })
export class UsageDto extends PeriodDto {
  @ApiProperty({ type: [UsageRowDto] })
  usage!: UsageRowDto[];

  @ApiProperty()
  total!: UsageTotalDto;

  @ApiCurrency()
  currency!: string;
}
