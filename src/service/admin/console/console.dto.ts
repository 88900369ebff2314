import { MustBe, OneOf, Optional } from '../../catalog/index.js';
import { Digits } from '../../platform/api/validation.pipe.js';
import { ORDERS } from './account-list.js';

const MAX_DAYS = 90;
const MAX_PAGE = 999_999;

const IsText = () => MustBe('text', (value) => typeof value === 'string');

export class ActivityQueryDto {
  @Digits(1, MAX_DAYS)
  days = '30';
}

export class AccountsQueryDto extends ActivityQueryDto {
  /** An id, or part of a name in any case and with or without accents. */
  @IsText()
  filter = '';

  @OneOf(Object.keys(ORDERS))
  sort: keyof typeof ORDERS = 'spend';

  @Digits(1, MAX_PAGE)
  page = '1';
}

export class KeySearchDto {
  @IsText()
  key!: string;

  /** Its name or id. */
  @Optional()
  @IsText()
  account?: string;
}
