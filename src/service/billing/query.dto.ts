import { IntersectionType } from '@nestjs/swagger';
import { isUUID } from 'class-validator';
import { MustBe, OneOf, Text } from '../catalog/index.js';
import { Digits } from '../platform/api/validation.pipe.js';
import { OptionalField } from '../platform/openapi/decorators.js';
import { isDay } from './period.js';

export const DEFAULT_PAGE_ENTRIES = 100;
export const MAX_PAGE_ENTRIES = 1000;

export class PageQueryDto {
  @OptionalField(`Entries on a page. Default: ${DEFAULT_PAGE_ENTRIES}.`, Digits(1, MAX_PAGE_ENTRIES), {
    type: 'integer',
    minimum: 1,
    maximum: MAX_PAGE_ENTRIES,
  })
  limit?: string;

  @OptionalField(
    'The `next_cursor` of the page before.',
    Text('the next_cursor of the page before', /^\d{0,15}$/),
  )
  cursor?: string;
}

export class PeriodQueryDto {
  @OptionalField(
    'Such as 2027-01.',
    MustBe('a month such as 2027-01', (month) => isDay(`${month as string}-01`)),
    { pattern: '^\\d{4}-\\d\\d$' },
  )
  month?: string;

  @OptionalField('The first day.', MustBe('a day such as 2027-01-01', isDay), { format: 'date' })
  from?: string;

  @OptionalField('The last day.', MustBe('a day such as 2027-01-31', isDay), { format: 'date' })
  to?: string;

  @OptionalField('`Accept: text/csv` also gives CSV.', Text('json or csv', /^(json|csv)$/), {
    enum: ['json', 'csv'],
  })
  format?: string;
}

export class UsageQueryDto extends PeriodQueryDto {
  @OptionalField('Gives the CSV one row for each API key.', OneOf(['key']), { enum: ['key'] })
  by?: string;
}

export class LedgerQueryDto extends IntersectionType(PageQueryDto, PeriodQueryDto) {
  @OptionalField("Only this call's entries.", MustBe('the id of a verification', (id) => isUUID(id)), {
    format: 'uuid',
  })
  verification_id?: string;

  @OptionalField('Only the entries of the calls under this key.', Text('an idempotency key', /^.{1,191}$/s))
  idempotency_key?: string;
}
