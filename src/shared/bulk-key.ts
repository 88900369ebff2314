/** A key of `onceover bulk` is this prefix and 43 base64url characters: a SHA-256 of the row and a secret. */
export const BULK_KEY_PREFIX = 'bulk-v2-';

/** Version 0.1 put no secret in the hash, so its keys give the identifier away to whoever tries each. */
export const LEGACY_KEY_PREFIX = 'bulk-';

const BULK_KEY = new RegExp(`^(?:${BULK_KEY_PREFIX}|${LEGACY_KEY_PREFIX})[\\w-]{43}$`);
const LEGACY_KEY_LENGTH = LEGACY_KEY_PREFIX.length + 43;

/** Of any version. */
export function isBulkKey(key: string): boolean {
  return BULK_KEY.test(key);
}

export function isLegacyBulkKey(key: string | Buffer): boolean {
  return key.length === LEGACY_KEY_LENGTH && isBulkKey(key.toString());
}
