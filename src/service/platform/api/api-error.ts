import { STATUS_CODES } from 'node:http';
import { HttpException } from '@nestjs/common';
import type { IdempotencyError, IdempotencyErrorCode } from '../../../index.js';

const MAX_MESSAGE_LENGTH = 500;
export const MAX_BODY_BYTES = 64 * 1024;

/** The library sends it with its refusals. The service sends it with every error, and logs its value. */
export const ERROR_CODE_HEADER = 'idempotency-error';

/** Each code's status, and what it means in the OpenAPI document. */
export const API_ERRORS = {
  invalid_request: [400, 'The message names what to correct.'],
  unauthorized: [401, 'The API key or the token is missing, unknown or revoked.'],
  insufficient_funds: [402, 'The balance cannot cover the most that the request can take. Nothing was sent.'],
  price_above_limit: [402, 'The call can cost more than its `Max-Charge`. Nothing was charged.'],
  account_suspended: [403, 'The account is suspended.'],
  not_found: [404, 'There is no such route, account, API key or call.'],
  name_in_use: [409, 'Another account has this name.'],
  reference_in_use: [409, 'The reference was used with another amount.'],
  api_key_revoked: [409, 'The API key is revoked, so it cannot be rotated.'],
  currency_changed: [409, 'Another instance has set another `CURRENCY`. Restart this one.'],
  idempotency_response_erased: [410, 'An operator has erased the answer to this key. Nothing was charged.'],
  request_too_large: [413, `The body has more than ${MAX_BODY_BYTES} bytes.`],
  unsupported_media_type: [415, 'The body is not `application/json`.'],
  realtime_rate_limited: [429, 'Nothing was sent. Wait `Retry-After`, then resend with the same key.'],
  internal_error: [500, 'The outcome is uncertain. Send the same request again.'],
  realtime_route_unavailable: [
    503,
    'A product has no usable route. Nothing was sent. Resend later with the same key.',
  ],
  idempotency_store_unavailable: [
    503,
    'The database is unavailable or the server is too busy. Nothing was done.',
  ],
} as const;

export type ApiErrorCode = keyof typeof API_ERRORS;

type Answer = Pick<IdempotencyError, 'status' | 'final' | 'retryAfterS'>;

function answerTo(code: ApiErrorCode): Answer {
  const [status] = API_ERRORS[code];
  return { status, final: status < 429, retryAfterS: status === 429 || status === 503 ? 1 : undefined };
}

/**
 * An error of the service, as its callers see it. For one of the library's codes, pass the `IdempotencyError` as
 * `answer`, which gives the status and the retry headers.
 */
export class ApiError extends HttpException {
  readonly headers: Record<string, string>;

  constructor(code: ApiErrorCode, message: string);
  constructor(code: IdempotencyErrorCode, message: string, answer: Answer);
  constructor(
    code: string,
    message: string,
    { status, final, retryAfterS } = answerTo(code as ApiErrorCode),
  ) {
    super({ statusCode: status, error: STATUS_CODES[status], code, message }, status);
    this.headers = {
      [ERROR_CODE_HEADER]: code,
      ...(final && { 'x-should-retry': 'false' }),
      ...(retryAfterS !== undefined && { 'retry-after': String(retryAfterS) }),
      ...(status === 401 && { 'www-authenticate': 'Bearer' }),
    };
  }
}

/** The message may quote the request, so it is cut short. */
export function invalidRequest(message: string): ApiError {
  return new ApiError('invalid_request', message.slice(0, MAX_MESSAGE_LENGTH).toWellFormed());
}

export function unexpectedError(): ApiError {
  return new ApiError('internal_error', 'Something went wrong. Send the request again with the same key.');
}

/** Reads a field of a request or a command. The RangeError of `parse` becomes a refusal that names the field. */
export function parsed<T>(field: string, parse: (text: string) => T, text: string): T {
  try {
    return parse(text);
  } catch (error) {
    throw error instanceof RangeError ? invalidRequest(`${field}: ${error.message}`) : error;
  }
}
