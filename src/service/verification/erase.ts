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
import { isId } from '../accounts/account-name.js';
import { removeLedgerKeys } from '../billing/ledger-keys.js';
import { allKeys, mentions, PAGE_KEYS } from './stored-verification.js';
import { clearUnnamed, isUnnamed } from './unnamed-calls.js';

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

export interface ErasureHooks {
  /** Gets the ids of the identifier's stored calls before they are erased, even if there are none, and those found later. */
  onFound?(verificationIds: string[]): Promise<void>;
  /** Called all along. It may throw to stop the erasure. */
  onProgress?(): void;
}

type Call = Pick<KeyDetails, 'scope' | 'key' | 'executionId' | 'state'>;

const nameOf = ({ scope, key }: Pick<Call, 'scope' | 'key'>) => `${scope} ${key.toString()}`;

/** Each form in which the identifier may be stored: one for each kind that can read it. */
export function storedForms(typed: string, country?: string, kind?: IdentifierKind): string[] {
  if (kind) return [normalizeIdentifier(kind, typed, country)];
  const asText = normalizeIdentifier('text', typed, country);
  if (!country && BARE_NUMBER.test(asText)) {
    throw new IdentifierError(
      'identifier is a number without a country: start it with + and the code, or give the country (--country), or the kind text (--kind text)',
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
export function spellingTest(forms: readonly string[]): (key: string) => boolean {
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
  hooks: ErasureHooks = {},
): Promise<Erasure> {
  const erasure: Erasure = { cachedResults: 0, keys: 0, ledgerEntries: 0, running: 0, unreadable: 0 };
  /** With those of earlier runs, which may have been cut off before they came to the ledger. */
  const erased = new Map<string, Call>();
  const reported = new Set<string>();
  const found: Call[] = [];
  const unnamed: Call[] = [];
  const running: Call[] = [];

  const search = (keys: (KeyDetails | undefined)[]): void => {
    hooks.onProgress?.();
    for (const details of keys) {
      if (!details) continue;
      const { scope, key, executionId, state } = details;
      const call = { scope, key, executionId, state };
      // Only an account's keys hold identifiers, and this erasure may be running under a key of its own.
      if (!isId(scope)) continue;
      if (state === 'running') running.push(call);
      else if (details.unreadable) erasure.unreadable++;
      else if (details.response?.omitted === 'erased') erased.set(nameOf(call), call);
      else if (mentions(details, forms)) found.push(call);
      else if (isUnnamed(details)) unnamed.push(call);
    }
  };

  const eraseFound = async (): Promise<void> => {
    await hooks.onFound?.(found.map(({ executionId }) => executionId));
    for (const call of found.splice(0)) {
      reported.add(call.executionId);
      if (await idempotency.erase(call)) {
        erasure.keys++;
        erased.set(nameOf(call), call);
      } else running.push(call);
    }
  };

  const clearAllUnnamed = async (): Promise<void> => {
    for (const call of unnamed.splice(0)) {
      hooks.onProgress?.();
      if (!(await clearUnnamed(idempotency, call))) running.push(call);
    }
  };

  for await (const page of allKeys(idempotency)) search(page);
  await eraseFound();
  await clearAllUnnamed();
  for (const until = performance.now() + waitMs; running.length > 0 && performance.now() < until;) {
    await sleep(POLL_MS);
    const waiting = running.splice(0);
    while (waiting.length > 0) search(await idempotency.inspectMany(waiting.splice(0, PAGE_KEYS)));
    if (found.length > 0) await eraseFound();
    await clearAllUnnamed();
  }
  erasure.running = running.length;
  // Last, because the calls that were waited for may have cached their answers.
  for (const form of forms) erasure.cachedResults += await cache.delete(form);
  erasure.unreadable += await cache.countUnreachable();

  // A call whose response has expired is known only by its key. Keys of bulk come from instances of version 0.1.
  const spellsIdentifier = spellingTest(forms);
  const expired = new Set<string>();
  erasure.ledgerEntries = await removeLedgerKeys(database, (accountId, bytes, id) => {
    hooks.onProgress?.();
    const key = bytes.toString();
    if (!erased.has(nameOf({ scope: String(accountId), key })) && !spellsIdentifier(key))
      return isBulkKey(key);
    if (!reported.has(id.toString())) expired.add(id.toString());
    return true;
  });
  if (expired.size > 0) await hooks.onFound?.([...expired]);
  return erasure;
}
