import { MustBe, Optional } from '../../catalog/index.js';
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
  @IsText()
  filter = '';

  @MustBe(`one of ${Object.keys(ORDERS).join(', ')}`, (value) => Object.hasOwn(ORDERS, String(value)))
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
