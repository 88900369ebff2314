// Web Crypto's hash is asynchronous, and `deriveKey` is not.
import { sha256 } from '@noble/hashes/sha2.js';
import { bytesToHex } from '@noble/hashes/utils.js';

const MAX_KEY_BYTES = 191;
const utf8 = new TextEncoder();

/**
 * A key that is the same for the same work, in any process: `deriveKey('signup', user.id)`.
 * The parts are JSON values, and the order of an object's members does not matter. Keep personal data out
 * of them: the hash has no secret, so whoever sees the key can find a phone number by trying each.
 */
export function deriveKey(...work: [unknown, ...unknown[]]): string {
  // A missing id would give unrelated work one key, and so one answer.
  if (work.length === 0 || work.some((part) => part === undefined || part === null)) {
    throw new TypeError('deriveKey needs at least one part, and no part may be undefined or null');
  }
  const digest = sha256(utf8.encode(JSON.stringify(work, canonical)));
  return btoa(latin1(digest)).replaceAll('+', '-').replaceAll('/', '_').replace('=', '');
}

/** A version 4 UUID. Browsers keep `crypto.randomUUID` from pages that are served without TLS. */
export function randomKey(): string {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  bytes[6] = 0x40 | (bytes[6]! & 0x0f);
  bytes[8] = 0x80 | (bytes[8]! & 0x3f);
  return bytesToHex(bytes).replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}

function canonical(_name: string, value: unknown): unknown {
  if (typeof value === 'bigint') return String(value);
  if (typeof value === 'function' || typeof value === 'symbol' || Number.isNaN(value)) throw notJson(value);
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
  if (Object.prototype.toString.call(value) !== '[object Object]') throw notJson(value);
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** JSON writes every Map, Set or pending promise as `{}`, which would give them all one key. */
function notJson(value: unknown): TypeError {
  return new TypeError(`deriveKey takes JSON values, and got ${Object.prototype.toString.call(value)}`);
}

/** The header value that carries a key's UTF-8 bytes: `fetch` sends each character as one byte. */
export function keyHeader(key: string): string {
  const bytes = utf8.encode(key);
  // HTTP drops the spaces around a value, which would make two keys one.
  if (bytes.length === 0 || bytes.length > MAX_KEY_BYTES || /^ | $|\p{Cc}/u.test(key)) {
    throw new TypeError(
      `An idempotency key is 1 to ${MAX_KEY_BYTES} bytes, with no control character and no space at either end. deriveKey() makes one from any value`,
    );
  }
  return bytes.length === key.length ? key : latin1(bytes);
}

function latin1(bytes: Uint8Array): string {
  return String.fromCharCode(...bytes);
}
