import { kindOfEntry } from '../codec/step-entry.js';
import { statusOf } from '../codec/stored-error.js';
import type { Attempt } from '../core/attempt.js';
import type { Lifecycle } from '../core/lifecycle.js';
import { inputStep } from '../core/step-journal.js';
import { IdempotencyError } from '../errors.js';
import type { Policy } from '../options.js';
import { isFailure } from '../store/key-states.js';
import type { DueRecovery } from '../store/recovery-store.js';
import type { Perform, SavedMethod } from './runner.js';

/** Finishes a `@Recoverable` call whose caller has gone. It takes the key over as a retry would. */
export function recoverer(
  lifecycle: Lifecycle,
  policyOf: (handler: string) => Omit<Policy, 'handler' | 'mode'>,
): Perform<DueRecovery> {
  return async (call, method) => {
    const handler = (call.handler ?? call.name).toString();
    const retentionMs = Number(call.retentionMs);
    const policy: Policy = { ...policyOf(handler), handler, mode: 'resumable', releaseOn: [], retentionMs };
    const attempt = await lifecycle.takeOver({ ...call, policy, waitMs: 0 }).catch((error: unknown) => {
      // Load, a shutdown or an outage says nothing of the call.
      if (error instanceof IdempotencyError && error.status !== 503) throw error;
    });
    if (!attempt) return 'not tried';
    // The key stays unfinished whatever happens, because only its handler can make the response.
    return runIn(attempt, call, method).finally(() => attempt.suspend());
  };
}

async function runIn(attempt: Attempt, call: DueRecovery, method: SavedMethod) {
  const name = call.name.toString();
  const { entries } = attempt.ownership.savedSteps;
  const input = entries.get(inputStep(name));
  if (input === undefined) return 'not needed';
  // If its handler finished the call, the rest of that handler cannot be recovered, so the key will be reported.
  if (entries.has(name) && kindOfEntry(entries.get(name)) !== 'forgotten')
    return call.cutOffs > 0 ? 'done' : 'not needed';
  const run = attempt.newRun();
  run.recovers = name;
  try {
    await run.perform(() => method.call([run, ...(attempt.context.codec.decodeResult(input) as unknown[])]));
  } catch (error) {
    if (error instanceof IdempotencyError || (isFailure(statusOf(error)) && !run.threwFinalError))
      throw error;
    // A refusal, such as a declined card, is the call's answer, and a late retry gets it too.
    run.saveFailure(name, error);
  }
  return 'done';
}
