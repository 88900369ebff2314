import { STATUS_CODES } from 'node:http';
import { HttpException } from '@nestjs/common';

const MAX_MESSAGE_LENGTH = 500;

/** The library sends it with its refusals. The service sends it with every error, and logs its value. */
export const ERROR_CODE_HEADER = 'idempotency-error';

const FINAL = { 'x-should-retry': 'false' };
const RETRY_SOON = { 'retry-after': '1' };

export const API_ERRORS = {
  invalid_request: { status: 400, headers: FINAL },
  unauthorized: { status: 401, headers: { ...FINAL, 'www-authenticate': 'Bearer' } },
  insufficient_funds: { status: 402, headers: FINAL },
  price_above_limit: { status: 402, headers: FINAL },
  account_suspended: { status: 403, headers: FINAL },
  not_found: { status: 404, headers: FINAL },
  name_in_use: { status: 409, headers: FINAL },
  reference_in_use: { status: 409, headers: FINAL },
  api_key_revoked: { status: 409, headers: FINAL },
  currency_changed: { status: 409, headers: FINAL },
  idempotency_response_erased: { status: 410, headers: FINAL },
  request_too_large: { status: 413, headers: FINAL },
  unsupported_media_type: { status: 415, headers: FINAL },
  realtime_rate_limited: { status: 429, headers: RETRY_SOON },
  internal_error: { status: 500, headers: {} },
  realtime_route_unavailable: { status: 503, headers: RETRY_SOON },
  idempotency_store_unavailable: { status: 503, headers: RETRY_SOON },
} as const;

/** An error of the service, as its callers see it. */
export class ApiError extends HttpException {
  readonly headers: Record<string, string>;

  constructor(code: keyof typeof API_ERRORS, message: string) {
    const { status, headers } = API_ERRORS[code];
    super({ statusCode: status, error: STATUS_CODES[status], code, message }, status);
    this.headers = { ...headers, [ERROR_CODE_HEADER]: code };
  }
}

/** The message may quote the request, so it is cut short. */
export function invalidRequest(message: string): ApiError {
  return new ApiError('invalid_request', message.slice(0, MAX_MESSAGE_LENGTH).toWellFormed());
}

export function unexpectedError(): ApiError {
  return new ApiError('internal_error', 'Something went wrong. Send the request again with the same key.');
}
