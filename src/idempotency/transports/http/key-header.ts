import { IdempotencyError } from '../../errors.js';
import { keyBytes } from '../../codec/record-key.js';
import { rawRequestOf, type PlatformRequest } from './platform.js';

const HEADER = 'idempotency-key';

/** A string as RFC 8941 writes it. */
const QUOTED = /^"((?:[^"\\]|\\["\\])*)"$/;

/** The key as the bytes that were sent, or nothing if the header is missing or empty. */
export function readKeyHeader(request: PlatformRequest): Buffer | undefined {
  const value = String(request.headers[HEADER] ?? '');
  // Node joins repeated headers with a comma, which a single key may also contain.
  if (value.includes(',') && timesSent(request) > 1) {
    throw new IdempotencyError(
      'idempotency_key_invalid',
      'The Idempotency-Key header was sent more than once.',
    );
  }
  const key = QUOTED.exec(value)?.[1]?.replace(/\\(.)/g, '$1') ?? value;
  // Node reads each byte of a header as one Latin-1 character.
  return key === '' ? undefined : keyBytes(Buffer.from(key, 'latin1'));
}

function timesSent(request: PlatformRequest): number {
  return rawRequestOf(request).rawHeaders.filter((name, i) => i % 2 === 0 && name.toLowerCase() === HEADER)
    .length;
}
