import { STATUS_CODES } from 'node:http';
import type { IdempotencyError } from '../errors.js';
import type { StoredHeaders, StoredResponse } from './record-codec.js';

export function errorBody({ status, code, message }: IdempotencyError) {
  return { statusCode: status, error: STATUS_CODES[status], code, message };
}

export function retryHeaders({ retryAfterS, final }: IdempotencyError): Record<string, string> {
  if (final) return { 'x-should-retry': 'false' };
  return retryAfterS === undefined ? {} : { 'retry-after': String(retryAfterS) };
}

/** For errors that arise after the app's exception filters have had their turn. */
export function errorResponse(error: IdempotencyError): StoredResponse {
  const headers: StoredHeaders = {
    'content-type': 'application/json; charset=utf-8',
    ...retryHeaders(error),
  };
  return { status: error.status, headers, body: Buffer.from(JSON.stringify(errorBody(error))) };
}
