import { DatabaseUnavailableError, describeError } from '../../shared/mysql/errors.js';
import { uuidFromBytes } from '../../shared/mysql/uuid.js';
import { statusOf } from '../codec/stored-error.js';
import { IdempotencyError } from '../errors.js';
import type { Execution } from '../execution.js';
import type { Policy, Settings } from '../options.js';
import { isFailure } from '../store/key-states.js';
import type { DueRecovery } from '../store/recovery-store.js';
import type { Attempt } from './attempt.js';
import type { LifecycleContext } from './context.js';
import type { Lifecycle } from './lifecycle.js';
import { inputStep } from './run.js';

const MAX_AT_ONCE = 200;
const FIRST_PAUSE_MS = 1000;
const MAX_PAUSE_MS = 3_600_000;

export interface RecoverableMethod {
  maxTries: number;
  /** Calls the decorated method, which takes its input from the saved steps. */
  call(execution: Execution, input: unknown[]): unknown;
}

/** Finishes the `@Recoverable` calls whose callers have gone. It takes a key over as a retry would. */
export class Recoverer {
  readonly methods = new Map<string, RecoverableMethod>();
  private running = 0;

  constructor(
    private readonly context: LifecycleContext,
    private readonly lifecycle: Lifecycle,
    private readonly settings: Settings,
  ) {}

  /** Starts what is due, and says whether more is waiting. */
  async poll(): Promise<boolean> {
    const { recoveries, pending, log } = this.context;
    const room = MAX_AT_ONCE - this.running;
    if (this.methods.size === 0 || room === 0 || pending.isStopping) return false;
    const due = await recoveries.due([...this.methods.keys()], room);
    for (const recovery of due.filter(({ state }) => state === 'pending')) {
      this.running++;
      void pending
        .during(() => this.recover(recovery))
        .catch((error: unknown) => {
          // The next poll tries again.
          if (error instanceof DatabaseUnavailableError || error instanceof IdempotencyError) return;
          log.error(`A recovery could not be run: ${describeError(error)}`);
        })
        .finally(() => this.running--);
    }
    await recoveries.remove(due.filter(({ state }) => state === 'settled'));
    await recoveries.postpone(due.filter(({ state }) => state === 'done' || state === 'given_up'));
    return due.length === room;
  }

  private async recover(recovery: DueRecovery): Promise<void> {
    const { recoveries } = this.context;
    const name = recovery.name.toString();
    const method = this.methods.get(name)!;
    if (recovery.tries >= method.maxTries) return recoveries.end(recovery, 'given_up');
    if (!(await recoveries.claimTry(recovery))) return;

    const policy: Policy = {
      ...this.settings,
      handler: recovery.handler?.toString() ?? name,
      mode: 'resumable',
      releaseOn: [],
      retentionMs: Number(recovery.retentionMs),
    };
    const attempt = await this.lifecycle.takeOver({ ...recovery, policy, waitMs: 0 });
    if (!attempt) return;
    const result = await this.runIn(attempt, name, method);
    if (result === 'no input') return recoveries.remove([recovery]);
    if (result === 'done') return recoveries.end(recovery, 'done');
    if (result === 'interrupted') return;
    if (recovery.tries + 1 >= method.maxTries) return recoveries.end(recovery, 'given_up');
    await recoveries.postpone([recovery], Math.min(FIRST_PAUSE_MS * 2 ** recovery.tries, MAX_PAUSE_MS));
  }

  /** The key stays unfinished whatever happens: only its handler can make its response. */
  private async runIn(attempt: Attempt, name: string, method: RecoverableMethod) {
    const { codec, log } = this.context;
    const input = attempt.ownership.savedSteps.entries.get(inputStep(name));
    const run = attempt.newRun();
    let result: 'no input' | 'done' | 'failed' | 'interrupted' = input === undefined ? 'no input' : 'done';
    try {
      await run.perform(
        () => input !== undefined && method.call(run, codec.decodeResult(input) as unknown[]),
      );
    } catch (error) {
      if (error instanceof IdempotencyError) {
        result = 'interrupted';
      } else if (isFailure(statusOf(error))) {
        result = 'failed';
        // The error's own text may quote the input.
        const kind = error instanceof Error ? error.name : typeof error;
        log.error(
          `${name} failed with ${kind} while it recovered execution ${uuidFromBytes(attempt.ownership.executionId)}`,
        );
      } else {
        // A refusal, such as a declined card, is the call's answer, and a late retry gets it too.
        run.saveFailure(name, error);
      }
    }
    await attempt.suspend();
    return result;
  }
}
