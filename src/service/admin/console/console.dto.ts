import { MustBe, Optional } from '../../catalog/index.js';
import { Digits } from '../../platform/api/validation.pipe.js';

const MAX_DAYS = 90;
const MAX_ID = 2 ** 32 - 1;

const IsText = () => MustBe('text', (value) => typeof value === 'string');

export class ActivityQueryDto {
  @Digits(1, MAX_DAYS)
  days = '30';
}

export class AccountsQueryDto extends ActivityQueryDto {
  @IsText()
  filter = '';

  /** The last id of the page before. */
  @Digits(0, MAX_ID)
  after = '0';
}

export class KeySearchDto {
  @IsText()
  key!: string;

  @Optional()
  @Digits(1, MAX_ID)
  account?: string | number;
}
