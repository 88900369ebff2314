import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { IdempotencyService, ResultCache, type KeyDetails } from '../../../index.js';
import { Database } from '../../../shared/mysql/database.js';
import { isCallerScope } from '../../accounts/authenticator.js';
import { removeLedgerKeys } from '../../billing/ledger-keys.js';
import { ApiError } from '../../platform/api/api-error.js';
import { spellingTest } from '../../verification/identifier-forms.js';
import { keyPages, mentions, PAGE_KEYS } from '../../verification/stored-verification.js';
import { inGroups } from '../in-groups.js';
import { OperatorLog, type Actor } from '../log/operator-log.js';

const POLL_MS = 100;
const IDS_PER_LOG_ENTRY = 1000;

/** The calls to erase. */
interface Target {
  /** Whether this key's call is to be erased. Undefined if its record does not name an identifier. */
  isCall(details: KeyDetails): boolean | undefined;
  /** Whether a ledger entry belongs to a call that is to be erased. It finds the calls whose records have expired. */
  isEntry(key: string, verificationId: string): boolean;
  /** Gets the ids of the stored calls before they are erased, even if there are none, and then of any found later. */
  onFound?(verificationIds: string[]): Promise<void>;
}

type Call = Pick<KeyDetails, 'scope' | 'key' | 'executionId' | 'expiresAt'>;

const nameOf = ({ scope, key }: Pick<Call, 'scope' | 'key'>) => `${scope} ${key.toString()}`;

/**
 * A call that was cut off before it saved a step. Its fingerprint can still confirm a guess of its identifier. Only its
 * label names that identifier, and it has no label if the identifier was too long, or an older release began the call.
 */
const isCutOffEarly = ({ state, steps }: KeyDetails) =>
  (state === 'resumable' || state === 'abandoned') && steps.size === 0;

@Injectable()
export class Eraser {
  constructor(
    private readonly cache: ResultCache,
    private readonly database: Database,
    private readonly idempotency: IdempotencyService,
    private readonly log: OperatorLog,
  ) {}

  /**
   * Removes an identifier from the cache, saved steps and stored responses of every account. The log gets the ids of
   * its calls, and nothing that is made from the identifier. `ErasureDto` explains the counts.
   */
  async erase(actor: Actor, forms: readonly string[], waitMs: number) {
    const target: Target = {
      isCall: (call) => mentions(call, forms),
      isEntry: spellingTest(forms),
      onFound: (ids) =>
        this.log.transaction(actor, null, async (session) => {
          for (const group of ids.length > 0 ? inGroups(ids, IDS_PER_LOG_ENTRY) : [[]])
            await session.log('erase', null, { verification_ids: group });
        }),
    };
    const erasure = { cached_results: 0, ...(await this.eraseCalls(target, waitMs)) };
    // The cache comes last, because the calls that were waited for may have cached their answers.
    for (const form of forms) erasure.cached_results += await this.cache.delete(form);
    erasure.unreadable += await this.cache.countUnreachable();
    return { complete: erasure.running + erasure.unreadable + erasure.unnamed === 0, ...erasure };
  }

  /**
   * Erases the logged calls again after a restore. A cached result cannot be found from a call's id, so this clears the
   * whole cache. Resolves to false if one of the calls is running.
   */
  async eraseAgain(ids: ReadonlySet<string>): Promise<boolean> {
    const target: Target = {
      isCall: ({ executionId }) => ids.has(executionId),
      isEntry: (_key, id) => ids.has(id),
    };
    const { running } = await this.eraseCalls(target, 0);
    await this.cache.clear();
    return running === 0;
  }

  /**
   * Erases the records of the target's calls, and removes their keys from the ledger. Nothing indexes identifiers, so
   * this reads every key and the whole ledger. A running call cannot be erased, so it gets `waitMs` to end.
   */
  private async eraseCalls(target: Target, waitMs: number) {
    const { idempotency } = this;
    const counts = { keys: 0, unreadable: 0, unnamed: 0 };
    /**
     * The keys that are erased. Those of earlier erasures are included, since one may have been cut off before it
     * removed its keys from the ledger.
     */
    const erased = new Set<string>();
    const reported = new Set<string>();
    const found: Call[] = [];
    const running: Call[] = [];
    /**
     * When the last erased key expires. Until then the key itself stays stored, and its caller may have made it from
     * the identifier.
     */
    let lastExpiryMs = 0;

    const search = (keys: (KeyDetails | undefined)[]): void => {
      this.stopAtShutdown();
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
      await target.onFound?.(found.map(({ executionId }) => executionId));
      for (const call of found.splice(0)) {
        reported.add(call.executionId);
        if (await idempotency.erase(call)) {
          counts.keys++;
          lastExpiryMs = Math.max(lastExpiryMs, call.expiresAt.getTime());
          erased.add(nameOf(call));
        } else running.push(call);
      }
    };

    for await (const { keys } of keyPages(idempotency)) search(keys);
    await eraseFound();
    for (const until = performance.now() + waitMs; running.length > 0 && performance.now() < until;) {
      await sleep(POLL_MS);
      const waiting = running.splice(0);
      while (waiting.length > 0) search(await idempotency.inspectMany(waiting.splice(0, PAGE_KEYS)));
      if (found.length > 0) await eraseFound();
    }

    const expired = new Set<string>();
    const ledger_entries = await removeLedgerKeys(this.database, (accountId, key, id) => {
      this.stopAtShutdown();
      const picked = erased.has(nameOf({ scope: String(accountId), key })) || target.isEntry(key, id);
      if (picked && !reported.has(id)) expired.add(id);
      return picked;
    });
    if (expired.size > 0) await target.onFound?.([...expired]);
    const keys_expire_at = lastExpiryMs ? new Date(lastExpiryMs).toISOString() : null;
    return { ...counts, keys_expire_at, ledger_entries, running: running.length };
  }

  private stopAtShutdown(): void {
    if (this.idempotency.isShuttingDown)
      throw new ApiError(
        'idempotency_store_unavailable',
        'The erasure was stopped by a shutdown. Repeat it.',
      );
  }
}
