import { ApiProperty, ApiPropertyOptional, ApiSchema, OmitType } from '@nestjs/swagger';
import { DEFAULT_RATE_LIMIT, MAX_RATE_LIMIT } from '../../accounts/rate-limit.js';
import { BalanceDto } from '../../billing/billing.dto.js';
import { Flag, Optional, WholeNumber } from '../../catalog/index.js';
import { ApiAccountId, ApiNewKey, IsString } from './fields.js';

class RateLimitDto {
  @ApiPropertyOptional({
    type: 'integer',
    minimum: 1,
    maximum: MAX_RATE_LIMIT,
    description: 'The most paid calls per second.',
  })
  @Optional()
  @WholeNumber(1, MAX_RATE_LIMIT)
  rate_limit?: number;
}

@ApiSchema({ name: 'NewAccount', additionalProperties: false, examples: [{ name: 'Acme', credit: '25' }] })
export class NewAccountDto extends RateLimitDto {
  @ApiProperty({ description: 'No other account may have it, in any letter case or spacing.' })
  @IsString('Acme')
  name!: string;

  @ApiPropertyOptional({ description: 'The opening balance.' })
  @Optional()
  @IsString('25')
  credit?: string;
}

@ApiSchema({
  name: 'AccountChanges',
  additionalProperties: false,
  examples: [{ rate_limit: DEFAULT_RATE_LIMIT }],
})
export class AccountChangesDto extends RateLimitDto {
  @ApiPropertyOptional({ description: 'Takes effect on every instance within 5 seconds.' })
  @Optional()
  @Flag()
  suspended?: boolean;
}

@ApiSchema({ name: 'CreatedAccount' })
export class CreatedAccountDto {
  @ApiAccountId()
  id!: string;

  @ApiNewKey()
  api_key!: string;
}

@ApiSchema({ name: 'Account' })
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

@ApiSchema({ name: 'Accounts' })
export class AccountsDto {
  @ApiProperty({ type: [AccountDto] })
  accounts!: AccountDto[];
}
