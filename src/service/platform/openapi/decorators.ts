import { STATUS_CODES } from 'node:http';
import { applyDecorators } from '@nestjs/common';
import { ApiProperty, ApiResponse } from '@nestjs/swagger';
import { IdempotencyError, type IdempotencyErrorCode } from '../../../index.js';
import { API_ERRORS } from '../api/api-error.js';
import { MAX_BODY_BYTES } from '../api/error.filter.js';

type ApiErrorCode = keyof typeof API_ERRORS;
export type ErrorCode = ApiErrorCode | IdempotencyErrorCode;

/** `@Idempotent()` describes the library's codes itself. */
const MEANINGS: Record<ApiErrorCode, string> = {
  invalid_request: 'The message names what to correct.',
  unauthorized: 'The API key or the token is missing, unknown or revoked.',
  insufficient_funds: 'The balance cannot cover the most that the request can take. Nothing was sent.',
  price_above_limit: 'The call can cost more than its `Max-Charge`. Nothing was charged.',
  account_suspended: 'The account is suspended.',
  not_found: 'There is no such route, account, API key or call.',
  name_in_use: 'Another account has this name.',
  reference_in_use: 'The reference was used with another amount.',
  api_key_revoked: 'The API key is revoked, so it cannot be rotated.',
  currency_changed: 'Another instance has set another `CURRENCY`. Restart this one.',
  idempotency_response_erased: 'An operator has erased the answer to this key. Nothing was charged.',
  request_too_large: `The body has more than ${MAX_BODY_BYTES} bytes.`,
  unsupported_media_type: 'The body is not `application/json`.',
  realtime_rate_limited: 'Nothing was sent. Wait `Retry-After`, then resend with the same key.',
  internal_error: 'The outcome is uncertain. Send the same request again.',
  realtime_route_unavailable:
    'A product has no usable route. Nothing was sent. Resend later with the same key.',
  idempotency_store_unavailable: 'The database is unavailable or the server is too busy. Nothing was done.',
};

const RETRY_AFTER = {
  'Retry-After': {
    description: 'Seconds to wait, where waiting helps.',
    schema: { type: 'integer', minimum: 1 },
  },
};

const isApiCode = (code: ErrorCode): code is ApiErrorCode => code in API_ERRORS;
const statusOf = (code: ErrorCode) =>
  (isApiCode(code) ? API_ERRORS[code] : new IdempotencyError(code)).status;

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
      description: own
        .filter(isApiCode)
        .map((code) => `- \`${code}\`: ${MEANINGS[code]}`)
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
