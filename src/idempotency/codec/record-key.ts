import { sha256 } from '../../shared/encryption/sha256.js';
import { IdempotencyError, type IdempotencyErrorCode } from '../errors.js';

export const MAX_KEY_BYTES = 191;

function toBytes(value: unknown, noun: string, code: IdempotencyErrorCode): Buffer {
  // Anything else would turn into a string that many callers share, such as "[object Object]".
  const exact = typeof value === 'bigint' || Number.isSafeInteger(value);
  if (!exact && !Buffer.isBuffer(value) && !(typeof value === 'string' && value.isWellFormed())) {
    throw new IdempotencyError(code, `The ${noun} must be well-formed text or an integer.`);
  }
  const bytes = Buffer.isBuffer(value) ? value : Buffer.from(String(value));
  if (bytes.length > MAX_KEY_BYTES) {
    throw new IdempotencyError(code, `The ${noun} has ${bytes.length} bytes; the most is ${MAX_KEY_BYTES}.`);
  }
  return bytes;
}

export function isAbsent(value: unknown): boolean {
  return value === undefined || value === null || value === '';
}

export function keyBytes(key: unknown): Buffer {
  if (isAbsent(key))
    throw new IdempotencyError('idempotency_key_required', 'An idempotency key is required.');
  return toBytes(key, 'idempotency key', 'idempotency_key_invalid');
}

export function optionalKey(key: unknown): Buffer | undefined {
  return isAbsent(key) ? undefined : keyBytes(key);
}

export function scopeBytes(scope: unknown): Buffer {
  if (isAbsent(scope)) throw new IdempotencyError('idempotency_scope_invalid');
  return toBytes(scope, 'scope of the idempotency key', 'idempotency_scope_invalid');
}

/** Derives a key for one part of a call, such as one handler of an event. It is hashed if it would be too long. */
export function subkey(key: Buffer, part: string): Buffer {
  const joined = Buffer.concat([key, Buffer.from(`#${part}`)]);
  return joined.length <= MAX_KEY_BYTES ? joined : Buffer.from(`#${sha256(joined).toString('hex')}`);
}

/** As much of a text as fits the length of a key, in whole characters. */
export function clip(text: string): string {
  if (text.length * 3 <= MAX_KEY_BYTES) return text;
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(MAX_KEY_BYTES)).read);
}
