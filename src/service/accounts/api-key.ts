import { randomBytes } from 'node:crypto';
import { sha256 } from '../../shared/encryption/sha256.js';

export const API_KEY_PATTERN = /^oo_[\da-f]{48}$/;

export function newApiKey(): string {
  return `oo_${randomBytes(24).toString('hex')}`;
}

/** A key has 192 random bits, so a fast hash is enough to keep it secret. */
export function hashApiKey(key: string): Buffer {
  return sha256(key);
}
