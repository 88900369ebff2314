import { ApiProperty } from '@nestjs/swagger';
import { MAX_GRACE_S } from '../../accounts/api-key.js';
import { Flag } from '../../catalog/index.js';
import { ApiNullableText, OptionalField } from '../../platform/openapi/decorators.js';
import { ApiAccountId, ApiNewKey, ApiRequest, IsString, OptionalInteger } from './fields.js';

@ApiRequest({ name: 'staging' })
export class NewKeyDto {
  @OptionalField("Tells the key from others in the account's usage.", IsString('staging'))
  name?: string;

  @OptionalField('`true` gives a test key, whose calls reach no vendor and cost nothing.', Flag())
  test?: boolean;
}

@ApiRequest({ key: 'oo_...' })
export class RevocationDto {
  @ApiProperty({ description: "The API key's id, or the key itself." })
  @IsString('oo_...')
  key!: string;
}

@ApiRequest({ key: 'oo_...' })
export class RotationDto extends RevocationDto {
  @OptionalInteger('How many seconds the old key goes on working. Default: 0.', 0, MAX_GRACE_S)
  grace_s?: number;
}

export class ApiKeyDto {
  @ApiProperty()
  id!: string;

  @ApiAccountId()
  account!: string;

  @ApiNullableText('As it was given.')
  name!: string | null;

  @ApiProperty()
  test!: boolean;

  @ApiProperty()
  ends_with!: string;

  @ApiProperty({ type: String, enum: ['active', 'expiring', 'revoked'] })
  status!: 'active' | 'expiring' | 'revoked';

  @ApiProperty({ format: 'date-time' })
  created_at!: string;

  @ApiNullableText('When it stopped working, or will.')
  revoked_at!: string | null;
}

export class ApiKeysDto {
  @ApiProperty({ type: [ApiKeyDto] })
  keys!: ApiKeyDto[];
}

export class IssuedKeyDto extends ApiKeyDto {
  @ApiNewKey()
  api_key!: string;
}

export class RotatedKeyDto extends IssuedKeyDto {
  @ApiProperty()
  replaces!: ApiKeyDto;
}
