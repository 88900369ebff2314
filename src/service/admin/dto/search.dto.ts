import { ApiProperty } from '@nestjs/swagger';
import { LedgerEntryDto } from '../../billing/billing.dto.js';
import { IDENTIFIER_KINDS, OneOf, Text, type IdentifierKind } from '../../catalog/index.js';
import {
  ApiCount,
  ApiCurrency,
  ApiMoney,
  ApiNullableText,
  OptionalField,
} from '../../platform/openapi/decorators.js';
import type { KeyView } from '../explain/explanation.js';
import { STATE_MEANINGS, type ExplainedState } from '../explain/states.js';
import { ApiAccountId, ApiRequest, IsString } from './fields.js';

const ApiState = () => ApiProperty({ type: String, enum: Object.keys(STATE_MEANINGS) });

/** How to read an identifier. */
class ReadingDto {
  @OptionalField('For a national phone number, or a VAT number without its prefix.', IsString('US'))
  country?: string;

  @OptionalField(
    'Give `text` for an identifier of your own checker, such as a bare number.',
    OneOf(IDENTIFIER_KINDS),
    { type: String, enum: IDENTIFIER_KINDS },
  )
  kind?: IdentifierKind;
}

@ApiRequest({ identifier: 'jane.doe@example.com' })
export class ErasureRequestDto extends ReadingDto {
  @ApiProperty({ description: 'As people type it.' })
  @IsString('+1 415 555 2671')
  identifier!: string;
}

export class ErasureDto {
  @ApiProperty({ description: 'False if something may be left: see `running`, `unreadable` and `unnamed`.' })
  complete!: boolean;

  @ApiCount('Cached results that were removed.')
  cached_results!: number;

  @ApiCount('Keys whose response or steps were erased.')
  keys!: number;

  @ApiNullableText('When the last of them expires. Until then, a key made from the identifier is a trace.')
  keys_expire_at!: string | null;

  @ApiCount('Ledger entries that lost their idempotency key.')
  ledger_entries!: number;

  @ApiCount('Calls that had not ended in time, and may yet store the identifier.')
  running!: number;

  @ApiCount('Records that could not be searched, because their key is not in `ENCRYPTION_KEYS`.')
  unreadable!: number;

  @ApiCount(
    'Unfinished calls that name no identifier. Free them with `onceover executions`, and erase again.',
  )
  unnamed!: number;

  @ApiProperty()
  replayed!: boolean;
}

@ApiRequest({ call: 'order-1042' })
export class SearchRequestDto extends ReadingDto {
  @OptionalField('An idempotency key, or the `id` of a response.', IsString('order-1042'))
  call?: string;

  @OptionalField("In place of `call`: finds this identifier's stored calls.", IsString('+1 415 555 2671'))
  identifier?: string;

  @OptionalField('An id or a name. Default: every account.', IsString('Acme'))
  account?: string;

  @OptionalField(
    'With `identifier`: the `next_cursor` of the answer before.',
    Text('the next_cursor of the answer before', /^[\w-]{0,256}\.[\w-]{0,256}$/),
  )
  cursor?: string;
}

class UseDto {
  @ApiProperty({ format: 'uuid' })
  verification_id!: string;

  @ApiProperty({ format: 'date-time', description: 'When it was first sent or, once expired, charged.' })
  at!: string;

  @ApiState()
  state!: ExplainedState;

  @ApiMoney('Charges less refunds.')
  net_charged!: string;

  @ApiProperty({
    type: 'object',
    additionalProperties: { type: 'string' },
    description: 'Who gave each result, by product.',
  })
  vendors!: Record<string, string | undefined>;
}

export class ExplanationDto {
  @ApiAccountId()
  account!: string;

  @ApiProperty()
  account_name!: string;

  @ApiNullableText('Null for an expired call whose key the ledger has not kept.')
  key!: string | null;

  @ApiState()
  state!: ExplainedState;

  @ApiProperty({
    type: 'object',
    additionalProperties: true,
    nullable: true,
    description: 'Its attempts, times and stored response. Null once the key has expired.',
  })
  record!: KeyView | null;

  @ApiProperty({
    type: [UseDto],
    description: 'Oldest first. A key that expired and was sent again has several.',
  })
  uses!: UseDto[];

  @ApiMoney('Over all uses.')
  net_charged!: string;

  @ApiCurrency()
  currency!: string;

  @ApiProperty({ type: [LedgerEntryDto] })
  entries!: LedgerEntryDto[];
}

export class SearchDto {
  @ApiProperty({ type: [ExplanationDto] })
  matches!: ExplanationDto[];

  @ApiProperty({
    description:
      'False if there may be more: go on from `next_cursor` if there is one, or else name an account.',
  })
  complete!: boolean;

  @ApiNullableText('Where a search by identifier stopped.')
  next_cursor!: string | null;
}
