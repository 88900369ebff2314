import { IdempotencyError } from '../../errors.js';
import { rawRequestOf, type PlatformRequest } from './platform.js';
import { sentJsonOf } from './sent-json.patch.js';

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

const isLarge = (value: number) => Math.abs(value) > Number.MAX_SAFE_INTEGER;

/** The body has been fingerprinted, so its depth is within the limit. */
export function holdsLargeNumber(value: unknown): boolean {
  if (typeof value === 'number') return isLarge(value);
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return false;
  if (Array.isArray(value)) return value.some(holdsLargeNumber);
  for (const name in value) if (holdsLargeNumber((value as Record<string, unknown>)[name])) return true;
  return false;
}

/**
 * `JSON.parse` gives neighbouring integers past 2^53 one value, so only the raw body tells them apart.
 * This is the body with each such number as the text that was sent.
 */
export function withExactNumbers(request: PlatformRequest): unknown {
  try {
    const text = new TextDecoder().decode(request.rawBody ?? sentJsonOf(rawRequestOf(request)));
    // The pattern takes linear time only on text whose strings all end.
    JSON.parse(text);
    return JSON.parse(
      text.replace(STRING_OR_NUMBER, (token) => (isLarge(Number(token)) ? `"${token}"` : token)),
    );
  } catch {
    throw new IdempotencyError(
      'idempotency_payload_unsupported',
      `The body holds a number beyond ${Number.MAX_SAFE_INTEGER}, which this route cannot read exactly. Send it as a string, or have the server create its app with rawBody: true.`,
    );
  }
}
