import { setTimeout as sleep } from 'node:timers/promises';
import type { IdempotencyService, KeyDetails, ResultCache } from '../../index.js';
import type { Database } from '../../shared/mysql/database.js';
import { isCallerScope } from '../accounts/authenticator.js';
import { removeLedgerKeys } from '../billing/ledger-keys.js';
import { spellingTest } from './identifier-forms.js';
import { allKeys, mentions, PAGE_KEYS } from './stored-verification.js';

const POLL_MS = 100;

interface Stores {
  idempotency: IdempotencyService;
  cache: ResultCache;
  database: Database;
}

interface Target {
  /** Undefined if the record does not say. */
  isCall(details: KeyDetails): boolean | undefined;
  /** For a call whose record has expired, so that only the ledger knows it. */
  isEntry(key: string, verificationId: string): boolean;
}

export interface ErasureHooks {
  /** Gets the ids of the identifier's stored calls before they are erased, even if there are none, and those found later. */
  onFound?(verificationIds: string[]): Promise<void>;
  /** Called all along. It may throw to stop the erasure. */
  onProgress?(): void;
}

type Call = Pick<KeyDetails, 'scope' | 'key' | 'executionId' | 'expiresAt'>;

const nameOf = ({ scope, key }: Pick<Call, 'scope' | 'key'>) => `${scope} ${key.toString()}`;

/** Its fingerprint confirms a guess of the identifier. It has no label if that was too long, or an older release began it. */
const isCutOffEarly = ({ state, steps }: KeyDetails) =>
  (state === 'resumable' || state === 'abandoned') && steps.size === 0;

/** Removes an identifier from the cache, saved steps and stored responses of every account. `ErasureDto` explains the counts. */
export async function eraseIdentifier(
  stores: Stores,
  forms: readonly string[],
  waitMs: number,
  hooks?: ErasureHooks,
) {
  const target = { isCall: (call: KeyDetails) => mentions(call, forms), isEntry: spellingTest(forms) };
  const erasure = { cached_results: 0, ...(await eraseCalls(stores, target, waitMs, hooks)) };
  // The cache comes last, because the calls that were waited for may have cached their answers.
  for (const form of forms) erasure.cached_results += await stores.cache.delete(form);
  erasure.unreadable += await stores.cache.countUnreachable();
  return { complete: erasure.running + erasure.unreadable + erasure.unnamed === 0, ...erasure };
}

/**
 * Erases the records of the target's calls, and removes their keys from the ledger. Nothing indexes identifiers, so
 * this reads every key and the whole ledger. A running call cannot be erased, so it gets `waitMs` to end.
 */
export async function eraseCalls(
  { idempotency, database }: Stores,
  target: Target,
  waitMs: number,
  hooks: ErasureHooks = {},
) {
  const counts = { keys: 0, unreadable: 0, unnamed: 0 };
  /** It includes the calls of earlier erasures, which may have been cut off before they came to the ledger. */
  const erased = new Set<string>();
  const reported = new Set<string>();
  const found: Call[] = [];
  const running: Call[] = [];
  /** An erased key stays spent until it expires, and its caller may have made it from the identifier. */
  let lastExpiryMs = 0;

  const search = (keys: (KeyDetails | undefined)[]): void => {
    hooks.onProgress?.();
    for (const details of keys) {
      // Only an account's keys hold identifiers, and this erasure may be running under a key of its own.
      if (!details || !isCallerScope(details.scope)) continue;
      const { scope, key, executionId, expiresAt, state } = details;
      const call = { scope, key, executionId, expiresAt };
      const isTarget = target.isCall(details);
      if (details.response?.omitted === 'erased') erased.add(nameOf(call));
      else if (state === 'running') {
        if (isTarget !== false) running.push(call);
      } else if (isTarget) found.push(call);
      else if (details.unreadable) counts.unreadable++;
      else if (isTarget === undefined && isCutOffEarly(details)) counts.unnamed++;
    }
  };

  const eraseFound = async (): Promise<void> => {
    await hooks.onFound?.(found.map(({ executionId }) => executionId));
    for (const call of found.splice(0)) {
      reported.add(call.executionId);
      if (await idempotency.erase(call)) {
        counts.keys++;
        lastExpiryMs = Math.max(lastExpiryMs, call.expiresAt.getTime());
        erased.add(nameOf(call));
      } else running.push(call);
    }
  };

  for await (const page of allKeys(idempotency)) search(page);
  await eraseFound();
  for (const until = performance.now() + waitMs; running.length > 0 && performance.now() < until;) {
    await sleep(POLL_MS);
    const waiting = running.splice(0);
    while (waiting.length > 0) search(await idempotency.inspectMany(waiting.splice(0, PAGE_KEYS)));
    if (found.length > 0) await eraseFound();
  }

  const expired = new Set<string>();
  const ledger_entries = await removeLedgerKeys(database, (accountId, key, id) => {
    hooks.onProgress?.();
    const picked = erased.has(nameOf({ scope: String(accountId), key })) || target.isEntry(key, id);
    if (picked && !reported.has(id)) expired.add(id);
    return picked;
  });
  if (expired.size > 0) await hooks.onFound?.([...expired]);
  const keys_expire_at = lastExpiryMs ? new Date(lastExpiryMs).toISOString() : null;
  return { ...counts, keys_expire_at, ledger_entries, running: running.length };
}
