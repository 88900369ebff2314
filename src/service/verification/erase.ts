import { setTimeout as sleep } from 'node:timers/promises';
import {
  IDENTIFIER_KINDS,
  IdentifierError,
  normalizeIdentifier,
  type IdentifierKind,
} from '../catalog/index.js';
import type { IdempotencyService, KeyDetails, ResultCache } from '../../index.js';
import { allKeys, storedVerification } from './stored-verification.js';

const POLL_MS = 100;

/** A number with no country. It could only be read as free text, so its stored phone form would be missed. */
const BARE_NUMBER = /^(?!\(?00)[\p{Nd}\p{Pd}\s()./]+$/u;

export interface Erasure {
  cachedResults: number;
  keys: number;
  /** Calls that had not ended in time. Any of them may be about the identifier. */
  running: number;
  /** Records that could not be read, and so not searched. */
  unreadable: number;
}

/** Each form in which the identifier may be stored: one for each kind that can read it. */
export function storedForms(typed: string, country?: string, kind?: IdentifierKind): string[] {
  if (kind) return [normalizeIdentifier(kind, typed, country)];
  const asText = normalizeIdentifier('text', typed, country);
  if (!country && BARE_NUMBER.test(asText)) {
    throw new IdentifierError(
      'identifier is a number without a country: start it with + and the code, or add --country, or add --kind text',
    );
  }
  const forms = IDENTIFIER_KINDS.flatMap((each) => {
    try {
      return normalizeIdentifier(each, typed, country);
    } catch (error) {
      if (error instanceof IdentifierError) return [];
      throw error;
    }
  });
  return [...new Set(forms)];
}

function mentions(key: KeyDetails, forms: readonly string[]): boolean {
  const holders = [storedVerification(key), ...key.steps.values()] as ({ identifier?: string } | undefined)[];
  return holders.some((holder) => holder?.identifier !== undefined && forms.includes(holder.identifier));
}

/**
 * Removes an identifier from the cache, saved steps and stored responses of every account. Nothing indexes
 * identifiers, so this reads every key. A running call cannot be erased, so it gets `waitMs` to end.
 */
export async function eraseIdentifier(
  { idempotency, cache }: { idempotency: IdempotencyService; cache: ResultCache },
  forms: readonly string[],
  waitMs: number,
): Promise<Erasure> {
  const erasure: Erasure = { cachedResults: 0, keys: 0, running: 0, unreadable: 0 };

  /** Resolves to the keys that need another look. */
  const search = async (keys: (KeyDetails | undefined)[]): Promise<KeyDetails[]> => {
    const running: KeyDetails[] = [];
    for (const key of keys) {
      if (!key) continue;
      if (key.state === 'running') running.push(key);
      else if (key.unreadable) erasure.unreadable++;
      else if (!mentions(key, forms)) continue;
      else if (await idempotency.erase(key)) erasure.keys++;
      else running.push(key);
    }
    return running;
  };

  let waiting: KeyDetails[][] = [];
  for await (const page of allKeys(idempotency)) {
    const running = await search(page);
    if (running.length > 0) waiting.push(running);
  }
  for (const until = performance.now() + waitMs; waiting.length > 0 && performance.now() < until;) {
    await sleep(POLL_MS);
    const pages = waiting;
    waiting = [];
    for (const page of pages) {
      const running = await search(await idempotency.inspectMany(page));
      if (running.length > 0) waiting.push(running);
    }
  }
  erasure.running = waiting.flat().length;
  // Last, because the calls that were waited for may have cached their answers.
  for (const form of forms) erasure.cachedResults += await cache.delete(form);
  return erasure;
}
