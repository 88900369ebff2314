import type { IdempotencyService, KeyDetails } from '../../index.js';
import { isId } from '../accounts/account-name.js';
import { identifiersOf } from './stored-verification.js';

/**
 * Whether a call that has ended holds no identifier, as when it was cut off before any vendor answered. Its
 * fingerprint still confirms a guess, and nobody can tell whose call it is, so every erasure clears all of these.
 */
export function isUnnamed(details: KeyDetails): boolean {
  const { scope, state, unreadable, handler, response, steps } = details;
  if (state === 'running' || unreadable || response?.omitted === 'erased') return false;
  // A record of version 0.1 names no handler, and may be another app's. So it counts only if it holds no work.
  const isVerification =
    handler?.endsWith('.createVerification') ??
    ((state === 'resumable' || state === 'abandoned') && steps.size === 0);
  return isId(scope) && isVerification && identifiersOf(details).length === 0;
}

/**
 * An unfinished call was never charged, so its key is freed and a retry runs as new. One that an operator has
 * settled stays spent. Resolves to false if the call has moved on since it was read.
 */
export function clearUnnamed(
  idempotency: IdempotencyService,
  call: Pick<KeyDetails, 'scope' | 'key' | 'state'>,
): Promise<boolean> {
  return call.state === 'completed' ? idempotency.erase(call) : idempotency.free(call);
}
