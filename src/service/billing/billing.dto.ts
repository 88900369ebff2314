import { ApiProperty } from '@nestjs/swagger';
import { ApiCount, ApiCurrency, ApiMoney, ApiNullableText } from '../platform/openapi/decorators.js';
import { ENTRY_KINDS, type EntryKind } from './ledger.js';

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

  @ApiNullableText('Null unless it is a charge or a refund, and for a call that was erased.')
  idempotency_key!: string | null;

  @ApiNullableText('The API key that made the call, if that was recorded.')
  api_key_id!: string | null;

  @ApiNullableText('Names the payment of a top-up, or an adjustment.')
  reference!: string | null;

  @ApiNullableText('Why an adjustment was made.')
  reason!: string | null;

  @ApiProperty({ format: 'date-time' })
  created_at!: string;
}

export class LedgerPageDto {
  @ApiProperty({ type: [LedgerEntryDto] })
  entries!: LedgerEntryDto[];

  @ApiNullableText('Null on the last page.')
  next_cursor!: string | null;

  @ApiCurrency()
  currency!: string;
}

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

class UsageRowDto extends UsageTotalDto {
  @ApiProperty({ format: 'date' })
  day!: string;

  @ApiProperty()
  product!: string;
}

export class KeyUsageDto extends UsageTotalDto {
  @ApiNullableText('Null for the calls whose API key was not recorded.')
  api_key_id!: string | null;

  @ApiNullableText("The key's name, if it has one.")
  name!: string | null;

  @ApiNullableText("The key's last four characters.")
  ends_with!: string | null;
}

export class PeriodDto {
  @ApiProperty({ format: 'date' })
  from!: string;

  @ApiProperty({ format: 'date' })
  to!: string;
}

export class UsageDto extends PeriodDto {
  @ApiProperty({ type: [UsageRowDto] })
  usage!: UsageRowDto[];

  @ApiProperty({ type: [KeyUsageDto], description: 'The same period by API key.' })
  keys!: KeyUsageDto[];

  @ApiProperty()
  total!: UsageTotalDto;

  @ApiCurrency()
  currency!: string;
}
