import { ApiProperty, ApiPropertyOptional, ApiSchema } from '@nestjs/swagger';
import {
  Flag,
  IDENTIFIER_KINDS,
  MAX_IDENTIFIER_LENGTH,
  MustBe,
  VERDICTS,
  type Verdict,
} from '../catalog/index.js';
import { ApiCount, ApiCurrency, ApiMoney, OptionalField } from '../platform/openapi/decorators.js';

const MAX_PRODUCTS = 50;
const STATUSES = ['settled', 'unknown', 'failed'] as const;

const isText = (value: unknown) => typeof value === 'string';

@ApiSchema({
  additionalProperties: false,
  examples: [{ identifier: '+1 (415) 555-2671', products: ['phone.format'] }],
})
export class VerificationRequestDto {
  @ApiProperty({ description: 'As people type it.', minLength: 1, maxLength: MAX_IDENTIFIER_LENGTH })
  @MustBe('a string', isText)
  identifier!: string;

  @ApiProperty({
    type: [String],
    description: 'Ids from `GET /v1/products`, all for one kind of identifier.',
    minItems: 1,
    maxItems: MAX_PRODUCTS,
    uniqueItems: true,
  })
  @MustBe(
    `a list of 1 to ${MAX_PRODUCTS} product ids`,
    (value) =>
      Array.isArray(value) && value.length > 0 && value.length <= MAX_PRODUCTS && value.every(isText),
  )
  products!: string[];

  @OptionalField(
    'ISO 3166 alpha-2. For a national phone number, or a VAT number without its prefix.',
    MustBe('a two-letter code, such as US', isText),
  )
  country?: string;

  // It has no `default`, because client generators make a field that has one required.
  @OptionalField('`true` bypasses the cache.', Flag())
  fresh?: boolean;
}

export class ResultDto {
  @ApiProperty()
  product!: string;

  @ApiProperty({
    type: String,
    enum: STATUSES,
    description:
      'Only `settled` is charged. `unknown`: the vendor had no verdict. `failed`: no usable answer came.',
  })
  status!: (typeof STATUSES)[number];

  @ApiProperty({ type: String, enum: VERDICTS, nullable: true, description: 'Null unless settled.' })
  verdict!: Verdict | null;

  @ApiProperty({ description: 'The result came from the cache. It is billed at the full price.' })
  cached!: boolean;

  @ApiMoney('The price if settled, and otherwise 0.')
  charged!: string;

  @ApiProperty({ format: 'date-time' })
  checked_at!: string;

  @ApiProperty({
    type: 'object',
    additionalProperties: true,
    description: "The product's findings, or the `reason` why it has none.",
  })
  details!: Record<string, unknown>;
}

export class VerificationDto {
  @ApiProperty({ format: 'uuid' })
  id!: string;

  @ApiProperty({
    description: 'This is the stored response of an earlier call. No vendor was asked and no money moved.',
  })
  replayed!: boolean;

  @ApiPropertyOptional({ description: 'True for a call with a test key, and absent otherwise.' })
  test?: boolean;

  @ApiProperty({ description: 'The identifier in its normal form.' })
  identifier!: string;

  @ApiMoney('What the first call cost.')
  charged!: string;

  @ApiCurrency()
  currency!: string;

  @ApiProperty({ type: [ResultDto], description: 'In the order asked.' })
  results!: ResultDto[];
}

/** The response before the library adds `replayed`. */
export type Verification = Omit<VerificationDto, 'replayed'>;

export class ProductDto {
  @ApiProperty()
  id!: string;

  @ApiProperty({ enum: IDENTIFIER_KINDS })
  identifier!: string;

  @ApiMoney('For each settled result.')
  price!: string;

  @ApiPropertyOptional()
  description?: string;

  @ApiCount('The longest that a result is cached, in seconds.')
  cache_ttl_s!: number;
}

@ApiSchema({ name: 'Products' })
export class CatalogDto {
  @ApiProperty({ type: [ProductDto] })
  products!: ProductDto[];

  @ApiCurrency()
  currency!: string;
}
