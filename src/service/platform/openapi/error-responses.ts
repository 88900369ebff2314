import { STATUS_CODES } from 'node:http';
import { API_ERRORS } from '../api/api-error.js';
import { MAX_BODY_BYTES } from '../api/error.filter.js';
import { IdempotencyError, type IdempotencyErrorCode } from '../../../index.js';
import { object } from './schemas.js';

type ApiErrorCode = keyof typeof API_ERRORS;
export type ErrorCode = ApiErrorCode | IdempotencyErrorCode;

const MEANINGS: Record<ApiErrorCode, string> = {
  invalid_request: 'The message names what to correct.',
  unauthorized: 'The API key is missing, unknown or revoked.',
  insufficient_funds: 'The balance cannot cover the most that the call can cost. Nothing was sent.',
  account_suspended: 'The account is suspended.',
  not_found: 'There is no such route.',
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

function definitionOf(code: ErrorCode): { status: number; message: string } {
  if (!(code in API_ERRORS)) return new IdempotencyError(code as IdempotencyErrorCode);
  return { status: API_ERRORS[code as ApiErrorCode].status, message: MEANINGS[code as ApiErrorCode] };
}

/** One response for each status, which lists its codes. */
export function errorResponses(codes: readonly ErrorCode[]): Record<number, object> {
  const responses: Record<number, object> = {};
  for (const status of new Set(codes.map((code) => definitionOf(code).status))) {
    const own = codes.filter((code) => definitionOf(code).status === status);
    const schema = object({
      statusCode: { type: 'integer', const: status },
      error: { type: 'string', const: STATUS_CODES[status] },
      code: { type: 'string', enum: own },
      message: { type: 'string' },
    });
    responses[status] = {
      description: own.map((code) => `\`${code}\`: ${definitionOf(code).message}`).join('\n\n'),
      ...([409, 429, 503].includes(status) && { headers: RETRY_AFTER }),
      content: { 'application/json': { schema } },
    };
  }
  return responses;
}
