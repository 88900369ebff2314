import { STATUS_CODES } from 'node:http';
import { applyDecorators } from '@nestjs/common';
import { ApiProperty, ApiPropertyOptional, ApiResponse, type ApiPropertyOptions } from '@nestjs/swagger';
import { IdempotencyError, type IdempotencyErrorCode } from '../../../index.js';
import { Optional } from '../../catalog/index.js';
import { API_ERRORS, type ApiErrorCode } from '../api/api-error.js';

export type ErrorCode = ApiErrorCode | IdempotencyErrorCode;

const RETRY_AFTER = {
  'Retry-After': {
    description: 'Seconds to wait, where waiting helps.',
    schema: { type: 'integer', minimum: 1 },
  },
};

const isApiCode = (code: ErrorCode): code is ApiErrorCode => code in API_ERRORS;
const statusOf = (code: ErrorCode) =>
  isApiCode(code) ? API_ERRORS[code][0] : new IdempotencyError(code).status;

/** One response for each status, which lists its codes. A method's replaces its controller's. */
export function ApiErrors(...codes: ErrorCode[]) {
  const responses = [...new Set(codes.map(statusOf))].map((status) => {
    const own = codes.filter((code) => statusOf(code) === status);
    const properties = {
      statusCode: { type: 'integer', enum: [status] },
      error: { type: 'string', enum: [STATUS_CODES[status]] },
      code: { type: 'string', enum: own },
      message: { type: 'string' },
    };
    return ApiResponse({
      status,
      // `@Idempotent()` describes the library's codes itself.
      description: own
        .filter(isApiCode)
        .map((code) => `- \`${code}\`: ${API_ERRORS[code][1]}`)
        .join('\n'),
      schema: { type: 'object', required: Object.keys(properties), properties },
      ...([409, 429, 503].includes(status) && { headers: RETRY_AFTER }),
    });
  });
  return applyDecorators(...responses);
}

/** The errors of every write, and this route's `own`. */
export function ApiWriteErrors(...own: ErrorCode[]) {
  return ApiErrors(
    'invalid_request',
    'idempotency_key_required',
    'idempotency_key_invalid',
    'idempotency_payload_unsupported',
    'request_in_progress',
    'idempotency_conflict',
    'internal_error',
    'idempotency_commit_failed',
    'idempotency_lease_lost',
    'idempotency_record_unreadable',
    'idempotency_store_unavailable',
    ...own,
  );
}

/** Describes and checks a field that a request may leave out. */
export function OptionalField(description: string, rule: PropertyDecorator, schema?: ApiPropertyOptions) {
  return applyDecorators(ApiPropertyOptional({ ...schema, description }), Optional(), rule);
}

export function ApiMoney(description: string): PropertyDecorator {
  return ApiProperty({ type: String, description, pattern: '^-?\\d+(\\.\\d{1,6})?$', example: '0.008' });
}

export function ApiCurrency(): PropertyDecorator {
  return ApiProperty({
    type: String,
    description: 'An ISO 4217 code.',
    pattern: '^[A-Z]{3}$',
    example: 'USD',
  });
}

export function ApiCount(description: string): PropertyDecorator {
  return ApiProperty({ type: 'integer', minimum: 0, description });
}

export function ApiNullableText(description: string): PropertyDecorator {
  return ApiProperty({ type: String, nullable: true, description });
}
