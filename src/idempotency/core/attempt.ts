import { setTimeout as sleep } from 'node:timers/promises';
import { DatabaseUnavailableError, describeError } from '../../shared/mysql/errors.js';
import { errorResponse } from '../codec/error-response.js';
import type { RecordIdentity, StoredResponse } from '../codec/record-codec.js';
import { IdempotencyError } from '../errors.js';
import type { RouteSettings } from '../options.js';
import { StalledWritesError } from '../store/attempt-store.js';
import type { CommitWrite } from '../store/records.js';
import type { LifecycleContext } from './context.js';
import { decideEnding, type Answer, type Ending } from './ending.js';
import type { Lease } from './leases.js';
import { Run } from './run.js';
import { Steps } from './steps.js';

/** After this many tries that reached the app's writes and ran out of time, the writes are at fault. */
const MAX_STALLED_COMMITS = 3;

/** How long a caller waits for a second try at its commit. The first may have failed through another's fault. */
const SECOND_TRY_MS = 1500;

/** What a route's options say of its keys. */
export type Policy = Pick<RouteSettings, 'handler' | 'mode' | 'retentionMs'>;

export interface Ownership extends Lease, RecordIdentity {
  id: string;
  attempt: number;
  policy: Policy;
  savedSteps: ReadonlyMap<string, unknown>;
  /** Called once the key has been freed. */
  onFreed?: () => void;
}

/** One owner's turn at a key, from its claim to the write that ends it. */
export class Attempt {
  ended = false;
  private readonly runs: Run[] = [];
  private steps?: Steps;
  private holding = true;
  private lost = false;

  constructor(
    readonly context: LifecycleContext,
    readonly ownership: Ownership,
  ) {
    context.leases.hold(ownership);
    context.pending.enter();
  }

  /** The call of the handler whose answer the caller gets. */
  get run(): Run | undefined {
    return this.runs.at(-1);
  }

  newRun(): Run {
    const run = new Run(this);
    this.runs.push(run);
    return run;
  }

  openSteps(): Steps {
    this.steps ??= new Steps(this.context, this.ownership, this.ownership.savedSteps, () => this.loseLease());
    if (this.ended) this.steps.close();
    return this.steps;
  }

  /**
   * Ends the attempt, on every transport. The answer may leave only if this resolves; otherwise the caller
   * gets the `IdempotencyError`. `handlerSends` says that the handler writes the answer itself, and
   * `toStore` is called only if the answer is to be replayed.
   */
  async finish(status: number, toStore: () => StoredResponse, handlerSends = false): Promise<Ending> {
    const { run } = this;
    const state = run && !run.interrupted ? run.state : undefined;
    const ending = this.close({
      status,
      fromHandler: state === 'threw' || (state !== undefined && handlerSends),
      succeeded: state === 'returned' || (state === 'running' && handlerSends),
    });
    if (ending === 'free' || ending === 'suspend') await this.giveUpKey(ending);
    else await this.store(toStore(), ending === 'commit' ? run!.writes : []);
    return ending;
  }

  /** Ends an attempt whose handler will never start. */
  async cancel(): Promise<void> {
    this.ended = true;
    await this.giveUpKey(this.ownership.attempt === 1 ? 'free' : 'suspend').catch(() => undefined);
  }

  /** Stops renewing the lease. An attempt that has not ended may still end, as a paused one may. */
  abandon(): void {
    if (!this.holding) return;
    this.holding = false;
    this.context.leases.drop(this.ownership);
    this.context.pending.leave();
  }

  /** Closes the attempt to its handler, and decides what becomes of the key. */
  private close(answer: Answer): Ending {
    this.ended = true;
    this.steps?.close();
    const { run, runs, steps, ownership } = this;
    return decideEnding(
      {
        mode: ownership.policy.mode,
        attempt: ownership.attempt,
        handlerStarted: runs.some(({ started }) => started),
        released: run?.released ?? false,
        earlierRunActed: runs.some((other) => other !== run && other.started && !other.released),
        stepStarted: steps?.started ?? false,
        stepSaved: steps?.anySaved ?? false,
      },
      answer,
    );
  }

  /**
   * It goes on in the background if MySQL does not take the write at once. It rejects if "nothing was
   * done" may be untrue, because a successor has the key.
   */
  private async giveUpKey(ending: 'free' | 'suspend'): Promise<void> {
    const { attempts, leases, pending } = this.context;
    const write = async (): Promise<boolean> => {
      if (ending === 'free') {
        const owned = await attempts.free(this.ownership);
        this.ownership.onFreed?.();
        return owned;
      }
      await this.steps?.saveLate();
      await attempts.suspend(this.ownership);
      return true;
    };
    let owned: boolean;
    try {
      owned = await write();
    } catch {
      void this.inBackground(pending.persist(write));
      if (ending === 'suspend' || this.ownership.policy.mode === 'plain' || leases.isFresh(this.ownership))
        return;
      throw new IdempotencyError('idempotency_commit_failed');
    }
    this.abandon();
    if (!owned) throw this.loseLease();
  }

  private async store(response: StoredResponse, writes: readonly CommitWrite[]): Promise<void> {
    let owned: boolean | undefined;
    try {
      owned = await this.complete(response, writes, false);
      this.abandon();
    } catch (error) {
      const later = this.inBackground(this.completeLater(error, response, writes));
      owned = await Promise.race([later, sleep(SECOND_TRY_MS, undefined, { ref: false })]);
    }
    if (owned === undefined) throw new IdempotencyError('idempotency_commit_failed');
    if (!owned) throw this.loseLease();
  }

  private async complete(response: StoredResponse, writes: readonly CommitWrite[], alone: boolean) {
    const { attempts, codec, events } = this.context;
    const { scope, key, owner } = this.ownership;
    const stored = codec.encodeResponse(this.ownership, response);
    const owned = await attempts.complete({ scope, key, owner, response: stored, writes }, alone);
    if (owned) {
      events.emit('executed', this.ownership, {
        executionId: this.ownership.id,
        attempt: this.ownership.attempt,
        status: response.status,
      });
    }
    return owned;
  }

  /**
   * Goes on after the caller has had its 500, which turns its retry into a replay. It resolves to nothing
   * if the response cannot be stored.
   */
  private async completeLater(
    firstError: unknown,
    response: StoredResponse,
    writes: readonly CommitWrite[],
  ): Promise<boolean | undefined> {
    const { log, pending } = this.context;
    let stalls = firstError instanceof StalledWritesError ? 1 : 0;
    try {
      if (!(firstError instanceof DatabaseUnavailableError)) throw firstError;
      const owned = await pending.persist(() =>
        this.complete(response, writes, stalls > 0).catch((error: unknown) => {
          if (error instanceof StalledWritesError && ++stalls === MAX_STALLED_COMMITS)
            throw new Error('its onCommit writes keep timing out');
          throw error;
        }),
      );
      if (!owned) this.loseLease();
      return owned;
    } catch (error) {
      if (error instanceof DatabaseUnavailableError) throw error;
      log.error(`Execution ${this.ownership.id} could not be committed: ${describeError(error)}`);
      await pending.persist(() => this.fail());
      return undefined;
    }
  }

  /** The response was refused for good, so the attempt ends as if its handler had thrown. */
  private async fail(): Promise<void> {
    if (this.ownership.policy.mode !== 'plain') return this.context.attempts.suspend(this.ownership);
    const failure = new IdempotencyError(
      'idempotency_commit_failed',
      'The request ran, but its writes failed.',
    );
    await this.complete(errorResponse(failure), [], false);
  }

  /** Keeps the lease until `work` has ended. It never rejects. */
  private async inBackground<T>(work: Promise<T>): Promise<T | undefined> {
    try {
      return await work;
    } catch (error) {
      this.context.log.error(`Execution ${this.ownership.id} was not recorded: ${describeError(error)}`);
      return undefined;
    } finally {
      this.abandon();
    }
  }

  private loseLease(): IdempotencyError {
    if (!this.lost)
      this.context.events.emit('leaseLost', this.ownership, {
        executionId: this.ownership.id,
        attempt: this.ownership.attempt,
      });
    this.lost = true;
    return new IdempotencyError('idempotency_lease_lost');
  }
}
