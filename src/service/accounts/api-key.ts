import { randomBytes } from 'node:crypto';
import { sha256 } from '../../shared/encryption/sha256.js';
import { DAY_S } from '../../shared/time.js';

export const API_KEY_PATTERN = /^oo_(?:test_)?[\da-f]{48}$/;

/** Test calls are free, so these two bound the disk that an account can fill. The limit is per second and instance. */
export const TEST_RATE_LIMIT = 25;
export const TEST_RETENTION_MS = 3_600_000;

/** The longest that a rotated key may go on working. */
export const MAX_GRACE_S = 30 * DAY_S;

export function newApiKey(test = false): string {
  return `oo_${test ? 'test_' : ''}${randomBytes(24).toString('hex')}`;
}

/** The stored hash covers the prefix, so nobody can turn one kind of key into the other. */
export function isTestKey(key: string | undefined): boolean {
  return key?.startsWith('oo_test_') ?? false;
}

/** A key has 192 random bits, so a fast hash is enough to keep it secret. */
export function hashApiKey(key: string): Buffer {
  return sha256(key);
}
