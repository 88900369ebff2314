import { atMost } from '../../shared/mysql/deadline.js';
import { DatabaseUnavailableError, describeError } from '../../shared/mysql/errors.js';
import { kindOfEntry } from '../codec/step-entry.js';
import { statusOf } from '../codec/stored-error.js';
import { MAX_PAUSE_MS, POLL_MS } from '../durations.js';
import { IdempotencyError } from '../errors.js';
import type { Execution } from '../execution.js';
import type { Policy, Settings } from '../options.js';
import { isFailure } from '../store/key-states.js';
import { nameOf } from '../store/records.js';
import type { DueRecovery } from '../store/recovery-store.js';
import type { Attempt } from '../core/attempt.js';
import type { LifecycleContext } from '../core/context.js';
import type { Lifecycle } from '../core/lifecycle.js';
import { inputStep } from '../core/step-journal.js';

const MAX_AT_ONCE = 200;

export interface RecoverableMethod {
  maxTries: number;
  /** Calls the decorated method, which takes its input from the saved steps. */
  call(execution: Execution, input: unknown[]): unknown;
}

/** Finishes the `@Recoverable` calls whose callers have gone. It takes a key over as a retry would. */
export class Recoverer {
  readonly methods = new Map<string, RecoverableMethod>();
  /** By handler, so that a recovery has the limits of its route. */
  readonly policies = new Map<string, Policy>();
  /** The keys that are being recovered. Several calls of one key are recovered one after another. */
  private readonly running = new Set<string>();

  constructor(
    private readonly context: LifecycleContext,
    private readonly lifecycle: Lifecycle,
    private readonly settings: Settings,
  ) {}

  /** Starts what is due, and says whether more is waiting. */
  async poll(): Promise<boolean> {
    const { recoveries, pending } = this.context;
    const room = MAX_AT_ONCE - this.running.size;
    if (this.methods.size === 0 || room === 0 || pending.isStopping) return false;
    const due = await recoveries.due([...this.methods.keys()], room);
    const started = due.filter(({ state }) => state === 'pending').map((recovery) => this.start(recovery));
    await recoveries.remove(due.filter(({ state }) => state === 'settled'));
    await recoveries.postpone(due.filter(({ state }) => state === 'done' || state === 'given_up'));
    if (due.length < room) return false;
    if (started.length < due.length) return true;
    // Calls that could not be tried are still due, so asking again at once would spin.
    // The wait is bounded, so that slow calls do not keep the rest of a backlog from starting.
    const dealtWith = await atMost(POLL_MS, Promise.all(started));
    return dealtWith?.includes(true) ?? true;
  }

  /** Resolves to whether the call has been dealt with, and so is no longer due. It never rejects. */
  private async start(recovery: DueRecovery): Promise<boolean> {
    const { pending, log } = this.context;
    const key = nameOf(recovery);
    if (this.running.has(key)) return false;
    this.running.add(key);
    try {
      return await pending.during(() => this.recover(recovery));
    } catch (error) {
      // The next poll tries again.
      if (!(error instanceof DatabaseUnavailableError || error instanceof IdempotencyError))
        log.error(`A recovery could not be run: ${describeError(error)}`);
      return false;
    } finally {
      this.running.delete(key);
    }
  }

  private async recover(recovery: DueRecovery): Promise<boolean> {
    const { recoveries } = this.context;
    const name = recovery.name.toString();
    const method = this.methods.get(name)!;
    if (recovery.tries >= method.maxTries) {
      await recoveries.end(recovery, 'given_up');
      return true;
    }

    const handler = recovery.handler?.toString() ?? name;
    const policy: Policy = {
      ...(this.policies.get(handler) ?? this.settings),
      handler,
      mode: 'resumable',
      releaseOn: [],
      retentionMs: Number(recovery.retentionMs),
    };
    const attempt = await this.lifecycle.takeOver({ ...recovery, policy, waitMs: 0 });
    if (!attempt) return false;
    const result = await this.runIn(attempt, recovery, method).finally(() => attempt.suspend());
    if (result === 'interrupted') return false;
    if (result === 'not needed') await recoveries.remove([recovery]);
    else if (result === 'done') await recoveries.end(recovery, 'done');
    else if (recovery.tries + 1 >= method.maxTries) await recoveries.end(recovery, 'given_up');
    else await recoveries.postpone([recovery], Math.min(POLL_MS * 2 ** recovery.tries, MAX_PAUSE_MS));
    return true;
  }

  /** Runs the call. The key stays unfinished whatever happens, because only its handler can make the response. */
  private async runIn(attempt: Attempt, recovery: DueRecovery, method: RecoverableMethod) {
    const { codec, log, recoveries } = this.context;
    // This comes first, because another instance may have finished the call since we read that it was due.
    if (!(await recoveries.claimTry(recovery))) return 'interrupted';
    const name = recovery.name.toString();
    const { entries } = attempt.ownership.savedSteps;
    const input = entries.get(inputStep(name));
    // The call never began, or it has finished. The rest of the handler cannot be recovered, so its key will be
    // reported.
    if (input === undefined || (entries.has(name) && kindOfEntry(entries.get(name)) !== 'forgotten'))
      return 'not needed';
    const run = attempt.newRun();
    try {
      await run.perform(() => method.call(run, codec.decodeResult(input) as unknown[]));
    } catch (error) {
      if (error instanceof IdempotencyError) return 'interrupted';
      if (isFailure(statusOf(error))) {
        // The error's own text may quote the input.
        const kind = error instanceof Error ? error.name : typeof error;
        log.error(`${name} failed with ${kind} while it recovered execution ${attempt.ownership.id}`);
        return 'failed';
      }
      // A refusal, such as a declined card, is the call's answer, and a late retry gets it too.
      run.saveFailure(name, error);
    }
    return 'done';
  }
}
