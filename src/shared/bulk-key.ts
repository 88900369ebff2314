/**
 * Every key that `onceover bulk` makes, in any version, is this prefix and 43 base64url characters. They are a
 * SHA-256 of the identifier. Version 0.1 put no secret in it, so its keys give the identifier away to whoever tries each.
 */
export const BULK_KEY_PREFIX = 'bulk-';

const BULK_KEY = new RegExp(`^${BULK_KEY_PREFIX}[\\w-]{43}$`);

export function isBulkKey(key: string): boolean {
  return BULK_KEY.test(key);
}
