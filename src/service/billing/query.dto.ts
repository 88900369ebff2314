import { ApiPropertyOptional, IntersectionType } from '@nestjs/swagger';
import { isUUID } from 'class-validator';
import { MustBe, OneOf, Optional, Text } from '../catalog/index.js';
import { Digits } from '../platform/api/validation.pipe.js';
import { isDay } from './period.js';

export const DEFAULT_PAGE_ENTRIES = 100;
export const MAX_PAGE_ENTRIES = 1000;

export class PageQueryDto {
  @ApiPropertyOptional({
    type: 'integer',
    minimum: 1,
    maximum: MAX_PAGE_ENTRIES,
    description: `Entries on a page. Default: ${DEFAULT_PAGE_ENTRIES}.`,
  })
  @Optional()
  @Digits(1, MAX_PAGE_ENTRIES)
  limit?: string;

  @ApiPropertyOptional({ description: 'The `next_cursor` of the page before.' })
  @Optional()
  @Text('the next_cursor of the page before', /^\d{0,15}$/)
  cursor?: string;
}

export class PeriodQueryDto {
  @ApiPropertyOptional({ description: 'Such as 2027-01.', pattern: '^\\d{4}-\\d\\d$' })
  @Optional()
  @MustBe('a month such as 2027-01', (month) => isDay(`${month as string}-01`))
  month?: string;

  @ApiPropertyOptional({ format: 'date', description: 'The first day.' })
  @Optional()
  @MustBe('a day such as 2027-01-01', isDay)
  from?: string;

  @ApiPropertyOptional({ format: 'date', description: 'The last day.' })
  @Optional()
  @MustBe('a day such as 2027-01-31', isDay)
  to?: string;

  @ApiPropertyOptional({ enum: ['json', 'csv'], description: '`Accept: text/csv` also gives CSV.' })
  @Optional()
  @Text('json or csv', /^(json|csv)$/)
  format?: string;
}

export class UsageQueryDto extends PeriodQueryDto {
  @ApiPropertyOptional({ enum: ['key'], description: 'Gives the CSV one row for each API key.' })
  @Optional()
  @OneOf(['key'])
  by?: string;
}

export class LedgerQueryDto extends IntersectionType(PageQueryDto, PeriodQueryDto) {
  @ApiPropertyOptional({ format: 'uuid', description: "Only this call's entries." })
  @Optional()
  @MustBe('the id of a verification', (id) => isUUID(id))
  verification_id?: string;

  @ApiPropertyOptional({ description: 'Only the entries of the calls under this key.' })
  @Optional()
  @Text('an idempotency key', /^.{1,191}$/s)
  idempotency_key?: string;
}
