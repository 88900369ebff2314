import { STATUS_CODES } from 'node:http';
import type { IdempotencyError } from '../errors.js';
import type { StoredResponse } from './record-codec.js';

export function errorBody({ status, code, message }: IdempotencyError) {
  return { statusCode: status, error: STATUS_CODES[status], code, message };
}

export function errorHeaders({ code, retryAfterS, final }: IdempotencyError): Record<string, string> {
  const headers: Record<string, string> = { 'idempotency-error': code };
  if (final) headers['x-should-retry'] = 'false';
  else if (retryAfterS !== undefined) headers['retry-after'] = String(retryAfterS);
  return headers;
}

/** For errors that arise after the app's exception filters have run. */
export function errorResponse(error: IdempotencyError): StoredResponse {
  const headers = { 'content-type': 'application/json; charset=utf-8', ...errorHeaders(error) };
  return { status: error.status, headers, body: Buffer.from(JSON.stringify(errorBody(error))) };
}
