import { Injectable } from '@nestjs/common';
import { IdempotencyService, ResultCache } from '../../../index.js';
import { isBulkKey } from '../../../shared/bulk-key.js';
import { Database } from '../../../shared/mysql/database.js';
import { removeLedgerKeys } from '../../billing/ledger-keys.js';
import { IDENTIFIER_KINDS, IdentifierError } from '../../catalog/index.js';
import { ApiError, invalidRequest } from '../../platform/api/api-error.js';
import { eraseIdentifier, storedForms } from '../../verification/erase.js';
import { allKeys } from '../../verification/stored-verification.js';
import { clearUnnamed, isUnnamed } from '../../verification/unnamed-calls.js';
import { inGroups } from '../in-groups.js';
import { OperatorLog, type Actor } from '../log/operator-log.js';

const IDS_PER_LOG_ENTRY = 1000;

/** Each form in which an identifier that an operator typed may be stored. */
export function formsOf(typed: string, { country, kind }: { country?: string; kind?: string }): string[] {
  const known = IDENTIFIER_KINDS.find((each) => each === kind);
  if (known !== kind) throw invalidRequest(`kind must be one of ${IDENTIFIER_KINDS.join(', ')}`);
  try {
    return storedForms(typed, country, known);
  } catch (error) {
    throw error instanceof IdentifierError ? invalidRequest(error.message) : error;
  }
}

@Injectable()
export class Eraser {
  constructor(
    readonly cache: ResultCache,
    readonly database: Database,
    readonly idempotency: IdempotencyService,
    private readonly log: OperatorLog,
  ) {}

  /** The log gets the ids of the identifier's calls, and nothing that is made from the identifier. */
  async erase(actor: Actor, forms: readonly string[], waitMs: number) {
    const { cachedResults, keys, ledgerEntries, running, unreadable } = await eraseIdentifier(
      this,
      forms,
      waitMs,
      {
        onFound: (ids) =>
          this.log.transaction(actor, async (session) => {
            for (const group of ids.length > 0 ? inGroups(ids, IDS_PER_LOG_ENTRY) : [[]])
              await session.log('erase', null, { verification_ids: group });
          }),
        onProgress: () => {
          if (this.idempotency.isShuttingDown)
            throw new ApiError(
              'idempotency_store_unavailable',
              'The erasure was stopped by a shutdown. Repeat it.',
            );
        },
      },
    );
    return {
      complete: running + unreadable === 0,
      cached_results: cachedResults,
      keys,
      ledger_entries: ledgerEntries,
      running,
      unreadable,
    };
  }

  /**
   * Erases the logged calls again after a restore. No id leads to a cached result, so the whole cache goes.
   * Resolves to false if one of the calls is running.
   */
  async eraseAgain(ids: ReadonlySet<string>): Promise<boolean> {
    const { idempotency } = this;
    let complete = true;
    for await (const page of allKeys(idempotency)) {
      for (const call of page) {
        if (ids.has(call.executionId)) {
          if (!(await idempotency.erase(call))) complete = false;
        } else if (isUnnamed(call) && !(await clearUnnamed(idempotency, call))) complete = false;
      }
    }
    await this.cache.clear();
    await removeLedgerKeys(
      this.database,
      (_account, key, id) => ids.has(id.toString()) || isBulkKey(key.toString()),
    );
    return complete;
  }
}
