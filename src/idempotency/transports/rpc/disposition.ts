import type { IdempotencyError } from '../../errors.js';
import { isFailure } from '../../store/key-states.js';
import type { CallResult } from '../call/call-result.js';

/**
 * - `handled`: the message's work is committed, by this delivery or by an earlier one.
 * - `retryable`: it is not, and another delivery may succeed.
 * - `failed`: it is not, and another delivery would end in the same way.
 */
export type Kind = 'handled' | 'retryable' | 'failed';

/** What became of a message at one handler. */
export interface Disposition {
  kind: Kind;
  /** The outcome is a replay or our refusal, so the app's own `ack` or `nack` of this delivery is ignored. */
  overrulesApp?: boolean;
  refusal?: IdempotencyError;
  result: CallResult;
}

export function kindOfRefusal({ status, final }: IdempotencyError): Kind {
  // A 410 says that the work was done, and only its reply is gone.
  if (status === 410) return 'handled';
  return final ? 'failed' : 'retryable';
}

/** Whether the status puts the fault in the message itself. */
export function blamesMessage(status: number): boolean {
  return status >= 400 && !isFailure(status);
}
