import { statusOf } from '../codec/stored-error.js';
import type { Attempt } from '../core/attempt.js';
import type { Lifecycle } from '../core/lifecycle.js';
import { inputStep, stepsAround } from '../core/step-journal.js';
import { IdempotencyError } from '../errors.js';
import type { Policy } from '../options.js';
import { isFailure } from '../store/key-states.js';
import type { DueCall } from '../store/recovery-store.js';
import type { Backlog } from './backlog.js';
import type { SavedMethod } from './runner.js';

/** Finishes a `@Recoverable` call whose caller has gone. It takes the key over as a retry would. */
export async function recover(
  lifecycle: Lifecycle,
  backlog: Backlog,
  route: Omit<Policy, 'handler' | 'mode'>,
  call: DueCall,
  method: SavedMethod,
) {
  const handler = (call.handler ?? call.name).toString();
  const retentionMs = Number(call.retentionMs);
  const policy: Policy = { ...route, handler, mode: 'resumable', releaseOn: [], retentionMs };
  const attempt = await lifecycle
    .takeOver({ ...call, fingerprint: call.fingerprint!, policy, waitMs: 0 })
    .catch((error: unknown) => {
      // Load, a shutdown or an outage says nothing of the call.
      if (error instanceof IdempotencyError && error.status !== 503) throw error;
    });
  if (!attempt) return 'not tried';
  try {
    const result = await backlog.run(() => runIn(attempt, call, method)).finally(() => backlog.gather());
    // The call counts as done only once its result is stored.
    const journal = attempt.openJournal();
    await journal.flush();
    if (result === 'done' && journal.failure) throw journal.failure;
    return result;
  } finally {
    // The key stays unfinished whatever happens, because only its handler can make the response.
    await attempt.suspend();
  }
}

async function runIn(attempt: Attempt, call: DueCall, method: SavedMethod) {
  // `maxRunMs` may have passed while it waited for its slot.
  if (attempt.ended) return 'not tried';
  const name = call.name.toString();
  const journal = attempt.openJournal();
  const input = journal.entries.get(inputStep(name));
  const [, around = []] = (journal.entries.get(stepsAround(name)) ?? []) as [string?, string[]?];
  // Once a step around the call has ended for good, the handler has gone on without the call, and may have made up for it.
  if (input === undefined || around.some((step) => journal.isAnswered(step))) return 'not needed';
  // Either a recovery saved the result and died, or the handler saved it. The rest of a handler cannot be recovered,
  // so its key will be reported.
  if (journal.isAnswered(name)) return call.cutOffs > 0 ? 'done' : 'not needed';
  const run = attempt.newRun();
  run.recovers = name;
  try {
    await run.perform(() => method.call([run, ...(attempt.context.codec.decodeResult(input) as unknown[])]));
  } catch (error) {
    if (!run.threwFinalError && (error instanceof IdempotencyError || isFailure(statusOf(error))))
      throw error;
    // A refusal, such as a declined card, is the call's answer, and a late retry gets it too.
    journal.noteFailure(name, error);
  }
  return 'done';
}
