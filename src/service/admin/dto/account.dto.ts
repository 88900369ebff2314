import { ApiProperty, OmitType } from '@nestjs/swagger';
import { DEFAULT_RATE_LIMIT, MAX_RATE_LIMIT } from '../../accounts/rate-limit.js';
import { BalanceDto } from '../../billing/billing.dto.js';
import { Flag } from '../../catalog/index.js';
import { OptionalField } from '../../platform/openapi/decorators.js';
import { ApiAccountId, ApiNewKey, ApiRequest, IsString, OptionalInteger } from './fields.js';

class RateLimitDto {
  @OptionalInteger('The most paid calls per second.', 1, MAX_RATE_LIMIT)
  rate_limit?: number;
}

@ApiRequest({ name: 'Acme', credit: '25' })
export class NewAccountDto extends RateLimitDto {
  @ApiProperty({ description: 'No other account may have it, in any letter case or spacing.' })
  @IsString('Acme')
  name!: string;

  @OptionalField('The opening balance.', IsString('25'))
  credit?: string;
}

@ApiRequest({ rate_limit: DEFAULT_RATE_LIMIT })
export class AccountChangesDto extends RateLimitDto {
  @OptionalField('Takes effect on every instance within 5 seconds.', Flag())
  suspended?: boolean;
}

export class CreatedAccountDto {
  @ApiAccountId()
  id!: string;

  @ApiNewKey()
  api_key!: string;
}

export class AccountDto extends OmitType(BalanceDto, ['retention_days']) {
  @ApiAccountId()
  id!: string;

  @ApiProperty()
  name!: string;

  @ApiProperty({ type: String, enum: ['active', 'suspended'] })
  status!: 'active' | 'suspended';

  @ApiProperty({ format: 'date-time' })
  created_at!: string;
}

export class AccountsDto {
  @ApiProperty({ type: [AccountDto] })
  accounts!: AccountDto[];
}
