import type { Execution, IdempotencyService, KeyDetails } from '../../index.js';
import { ApiError } from '../platform/api/api-error.js';

// Whatever could recognise a key of version 0.1's `bulk` would also confirm a guess of its identifier. So erasing
// drops such a key, and all that stays known is that the account has lost one. Until that key would have expired,
// no row that might have been its own is charged.

const PREFIX = 'erased-bulk-';

/** The record moves to a name that says nothing, where the audit still finds it by its id. */
export function dropKey(
  idempotency: IdempotencyService,
  call: Pick<KeyDetails, 'scope' | 'key' | 'executionId'>,
): Promise<boolean> {
  return idempotency.erase(call, { renameTo: PREFIX + call.executionId });
}

export async function hasDroppedKeys(idempotency: IdempotencyService, accountId: number): Promise<boolean> {
  const { keys } = await idempotency.list({ scope: accountId, keyPrefix: PREFIX, limit: 1 });
  return keys.length > 0;
}

/** For a call under a key of version 0.1's `bulk`, which would be charged again if its key was dropped. */
export async function refuseIfDropped(
  idempotency: IdempotencyService,
  execution: Execution,
  accountId: number,
): Promise<void> {
  if (!(await hasDroppedKeys(idempotency, accountId))) return;
  // Erasing removes a key's steps, so one that still has some was not dropped.
  if ((await idempotency.inspect({ scope: accountId, key: execution.key }))?.steps.size) return;
  execution.release();
  throw new ApiError(
    'idempotency_response_erased',
    'An answer that version 0.1 of onceover bulk paid for has been erased with its key, which may have been this one. ' +
      'Nothing was charged. To check new rows, upgrade onceover and give them a file of their own.',
  );
}
