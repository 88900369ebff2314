import type { IdempotencyService, KeyDetails } from '../../index.js';
import type { Verification } from './verification.js';

/** Small enough that a page of large responses fits in memory and arrives within the deadline. */
export const PAGE_KEYS = 500;

/** The verification that a key replays, if it has one and it is well formed. */
export function storedVerification({ response }: KeyDetails): Verification | undefined {
  if (response?.status !== 200) return undefined;
  try {
    const body = JSON.parse(response.body.toString()) as Verification;
    return body.results.every(({ product }) => typeof product === 'string') ? body : undefined;
  } catch {
    return undefined;
  }
}

/** The identifiers in a key's response and saved steps. */
export function identifiersOf(key: KeyDetails): string[] {
  const holders = [storedVerification(key), ...key.steps.values()] as ({ identifier?: string } | undefined)[];
  return holders.flatMap((holder) => holder?.identifier ?? []);
}

export function mentions(key: KeyDetails, forms: readonly string[]): boolean {
  return identifiersOf(key).some((identifier) => forms.includes(identifier));
}

/** Every key that has not expired, a page at a time. */
export async function* allKeys(idempotency: IdempotencyService): AsyncGenerator<KeyDetails[]> {
  let cursor: string | undefined;
  do {
    const page = await idempotency.list({ cursor, limit: PAGE_KEYS });
    yield page.keys;
    cursor = page.cursor;
  } while (cursor);
}
