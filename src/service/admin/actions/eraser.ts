import { Injectable } from '@nestjs/common';
import { IdempotencyService, ResultCache, type KeyDetails } from '../../../index.js';
import { Database } from '../../../shared/mysql/database.js';
import { ApiError } from '../../platform/api/api-error.js';
import { eraseCalls, eraseIdentifier } from '../../verification/erase.js';
import { inGroups } from '../in-groups.js';
import { OperatorLog, type Actor } from '../log/operator-log.js';

const IDS_PER_LOG_ENTRY = 1000;

@Injectable()
export class Eraser {
  constructor(
    readonly cache: ResultCache,
    readonly database: Database,
    readonly idempotency: IdempotencyService,
    private readonly log: OperatorLog,
  ) {}

  /** The log gets the ids of the identifier's calls, and nothing that is made from the identifier. */
  erase(actor: Actor, forms: readonly string[], waitMs: number) {
    return eraseIdentifier(this, forms, waitMs, {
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
    });
  }

  /**
   * Erases the logged calls again after a restore. No id leads to a cached result, so the whole cache goes.
   * Resolves to false if one of the calls is running.
   */
  async eraseAgain(ids: ReadonlySet<string>): Promise<boolean> {
    const target = {
      isCall: ({ executionId }: KeyDetails) => ids.has(executionId),
      isEntry: (_key: string, id: string) => ids.has(id),
    };
    const { running } = await eraseCalls(this, target, 0);
    await this.cache.clear();
    return running === 0;
  }
}
