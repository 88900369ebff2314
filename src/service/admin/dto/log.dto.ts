import { ApiProperty } from '@nestjs/swagger';
import { ApiCount, ApiNullableText } from '../../platform/openapi/decorators.js';
import { ACTIONS, type Action } from '../log/changes.js';

export class LogEntryDto {
  @ApiCount('Orders the entries.')
  number!: number;

  @ApiProperty({ format: 'uuid' })
  id!: string;

  @ApiProperty({ format: 'date-time' })
  created_at!: string;

  @ApiProperty({ description: "A command's user and host, or a request's address and id." })
  actor!: string;

  @ApiProperty({ type: String, enum: ACTIONS })
  action!: Action;

  @ApiNullableText('Null for an erasure or a price.')
  account!: string | null;

  @ApiNullableText('Null for an erasure or a price.')
  account_name!: string | null;

  @ApiProperty({ type: 'object', additionalProperties: true })
  details!: Record<string, unknown>;
}

export class LogPageDto {
  @ApiProperty({ type: [LogEntryDto] })
  entries!: LogEntryDto[];

  @ApiNullableText('Null on the last page.')
  next_cursor!: string | null;
}
