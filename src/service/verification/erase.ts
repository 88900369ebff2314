import { setTimeout as sleep } from 'node:timers/promises';
import {
  IDENTIFIER_KINDS,
  IdentifierError,
  normalizeIdentifier,
  type IdentifierKind,
} from '../catalog/index.js';
import type { IdempotencyService, KeyDetails, ResultCache } from '../../index.js';
import { isBulkKey } from '../../shared/bulk-key.js';
import type { Database } from '../../shared/mysql/database.js';
import { removeLedgerKeys } from '../billing/ledger-keys.js';
import { allKeys, mentions } from './stored-verification.js';

const POLL_MS = 100;

/** A number with no country. It could only be read as free text, so its stored phone form would be missed. */
const BARE_NUMBER = /^(?!\(?00)[\p{Nd}\p{Pd}\s()./]+$/u;

/** A shorter identifier could stand in an unrelated key by chance. */
const MIN_SPELLED_LENGTH = 8;

export interface Erasure {
  cachedResults: number;
  keys: number;
  /** Entries that lost their idempotency key. */
  ledgerEntries: number;
  /** Calls that had not ended in time. Any of them may be about the identifier. */
  running: number;
  /** Records and cached results that could not be read, and so not searched. */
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

/** Tests whether a key has the identifier written out in it, in any case and with or without its `+`. */
function spellingTest(forms: readonly string[]): (key: string) => boolean {
  const words = forms
    .map((form) => form.replace(/^\+/, ''))
    .filter((word) => word.length >= MIN_SPELLED_LENGTH)
    .map((word) => word.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&'));
  const pattern = new RegExp(`(?<![\\p{L}\\p{N}])(?:${words.join('|')})(?![\\p{L}\\p{N}])`, 'iu');
  return (key) => words.length > 0 && pattern.test(key);
}

/**
 * Removes an identifier from the cache, saved steps and stored responses of every account, and the keys of its
 * calls from the ledger. Nothing indexes identifiers, so this reads every key and the whole ledger.
 * A running call cannot be erased, so it gets `waitMs` to end.
 */
export async function eraseIdentifier(
  {
    idempotency,
    cache,
    database,
  }: { idempotency: IdempotencyService; cache: ResultCache; database: Database },
  forms: readonly string[],
  waitMs: number,
): Promise<Erasure> {
  const erasure: Erasure = { cachedResults: 0, keys: 0, ledgerEntries: 0, running: 0, unreadable: 0 };
  /** With those of earlier runs, which may have been cut off before they came to the ledger. */
  const erased = new Set<string>();

  /** Resolves to the keys that need another look. */
  const search = async (keys: (KeyDetails | undefined)[]): Promise<KeyDetails[]> => {
    const running: KeyDetails[] = [];
    for (const key of keys) {
      if (!key) continue;
      if (key.state === 'running') running.push(key);
      else if (key.unreadable) erasure.unreadable++;
      else if (key.response?.omitted === 'erased') erased.add(`${key.scope} ${key.key.toString()}`);
      else if (!mentions(key, forms)) continue;
      else if (await idempotency.erase(key)) {
        erasure.keys++;
        erased.add(`${key.scope} ${key.key.toString()}`);
      } else running.push(key);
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
  erasure.unreadable += await cache.countUnreachable();

  // A call whose response has expired is known only by its key. Keys of bulk come from instances of version 0.1.
  const spellsIdentifier = spellingTest(forms);
  erasure.ledgerEntries = await removeLedgerKeys(database, (accountId, bytes) => {
    const key = bytes.toString();
    return erased.has(`${accountId} ${key}`) || isBulkKey(key) || spellsIdentifier(key);
  });
  return erasure;
}
