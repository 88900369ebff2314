import { MustBe, Optional } from '../catalog/index.js';

export const MAX_PRODUCTS = 50;

const isText = (value: unknown) => typeof value === 'string';

export class VerificationDto {
  @MustBe('a string', isText)
  identifier!: string;

  @MustBe(
    `a list of 1 to ${MAX_PRODUCTS} product ids`,
    (value) =>
      Array.isArray(value) && value.length > 0 && value.length <= MAX_PRODUCTS && value.every(isText),
  )
  products!: string[];

  /** For a national phone number, or a VAT number without its prefix. */
  @Optional()
  @MustBe('a two-letter code, such as US', isText)
  country?: string;

  /** Bypasses the cache. */
  @Optional()
  @MustBe('true or false', (value) => typeof value === 'boolean')
  fresh?: boolean;
}
