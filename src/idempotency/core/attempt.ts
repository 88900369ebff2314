import { atMost } from '../../shared/mysql/deadline.js';
import { describeError } from '../../shared/mysql/errors.js';
import { errorResponse } from '../codec/error-response.js';
import type { RecordIdentity, SavedSteps, StoredResponse } from '../codec/record-codec.js';
import { IdempotencyError } from '../errors.js';
import type { Policy } from '../options.js';
import { Refusal } from '../refusal.js';
import type { CommitResult } from '../store/planned-commit.js';
import { CommitRefused, complete } from './completion.js';
import type { LifecycleContext } from './context.js';
import { decideEnding, type Answer, type Ending } from './ending.js';
import type { Lease } from './leases.js';
import { Run } from './run.js';
import { StepJournal } from './step-journal.js';

/** How long a caller waits for a second try at its commit. The first may have failed through another's fault. */
const SECOND_TRY_MS = 1500;

/** How long an answer waits for steps that the handler left running. They are saved even if they take longer. */
const STEP_WAIT_MS = 10_000;

export interface Ownership extends Lease, RecordIdentity {
  id: string;
  attempt: number;
  policy: Policy;
  savedSteps: SavedSteps;
  /** Called once the key has been freed. */
  onFreed?: () => void;
}

/** One owner's turn at a key, from its claim to the write that ends it. */
export class Attempt {
  ended = false;
  private readonly runs: Run[] = [];
  private journal?: StepJournal;
  private holding = true;
  private lost = false;
  private released = false;
  private timer?: NodeJS.Timeout;
  /** Why the attempt was cut off, which is then the caller's answer. */
  private cutOffBy?: IdempotencyError;

  constructor(
    readonly context: LifecycleContext,
    readonly ownership: Ownership,
  ) {
    context.leases.hold(ownership, () => this.cutOff(this.ended ? undefined : this.loseLease()));
    context.pending.enter(this);
    const { maxRunMs } = ownership.policy;
    if (maxRunMs !== undefined) this.timer = setTimeout(() => void this.timeOut(maxRunMs), maxRunMs).unref();
  }

  /** The call of the handler whose answer the caller gets. */
  get run(): Run | undefined {
    return this.runs.at(-1);
  }

  newRun(): Run {
    void this.run?.discard();
    const run = new Run(this);
    this.runs.push(run);
    return run;
  }

  openJournal(): StepJournal {
    const { context, ownership } = this;
    this.journal ??= new StepJournal(context, ownership, ownership.savedSteps, () => this.loseLease());
    this.journal.closed = this.ended;
    return this.journal;
  }

  /**
   * Ends the attempt, on every transport. The answer may leave only if this resolves; otherwise the caller
   * gets the `IdempotencyError` or `Refusal`. `handlerSends` says that the handler writes the answer itself, and
   * `toStore` is called only if the answer is to be replayed.
   */
  async finish(status: number, toStore: () => StoredResponse, handlerSends = false): Promise<Ending> {
    const { run, journal } = this;
    const state = run && !run.interrupted ? run.state : undefined;
    if (state && journal?.isBusy) await atMost(STEP_WAIT_MS, journal.whenIdle());
    if (this.cutOffBy) throw this.cutOffBy;
    const ending = this.close({
      status: run?.joined?.wasBroken && status >= 400 ? 500 : status,
      fromHandler: state === 'threw' || (state !== undefined && handlerSends),
      succeeded: state === 'returned' || (state === 'running' && handlerSends),
    });
    if (ending !== 'commit' && run?.joined) await run.discard();
    if (ending === 'free' || ending === 'suspend') await this.giveUpKey(ending);
    else await this.store(toStore(), ending === 'commit' ? run : undefined);
    return ending;
  }

  /** Ends an attempt whose handler will never start. */
  async cancel(): Promise<void> {
    this.ended = true;
    await this.giveUpKey(this.ownership.attempt === 1 ? 'free' : 'suspend').catch(() => undefined);
  }

  /** Ends an attempt that has no caller, and leaves the key for a retry. */
  async suspend(): Promise<void> {
    if (this.cutOffBy) return;
    this.stop();
    await this.giveUpKey('suspend');
  }

  /** Stops renewing the lease. An attempt that has not ended may still end, as a paused one may. */
  abandon(): void {
    if (!this.holding) return;
    this.holding = false;
    this.context.leases.drop(this.ownership);
    this.context.pending.leave(this);
    clearTimeout(this.timer);
    void this.run?.discard();
  }

  private stop(): void {
    this.ended = true;
    if (this.journal) this.journal.closed = true;
  }

  /** Without an error, the attempt has had its answer and only stops waiting. */
  private cutOff(error: IdempotencyError | undefined): void {
    if (error) {
      this.stop();
      this.cutOffBy = error;
    }
    for (const run of this.runs) run.cutOff(error ?? new IdempotencyError('idempotency_lease_lost'));
    this.abandon();
  }

  /** The key ends as if the process had died. */
  private async timeOut(maxRunMs: number): Promise<void> {
    const { id, policy } = this.ownership;
    const { attempts, pending, log } = this.context;
    const isAnswered = this.ended;
    if (isAnswered && !this.journal?.isBusy) return;
    log.error(`Execution ${id} of ${policy.handler} was cut off after ${maxRunMs} ms`);
    const error = new IdempotencyError(
      policy.mode === 'plain' ? 'idempotency_outcome_unknown' : 'idempotency_lease_lost',
    );
    this.stop();
    if (!isAnswered) this.cutOffBy = error;
    // If this fails, the lease runs out to the same effect.
    await pending.during(() => attempts.suspend(this.ownership)).catch(() => undefined);
    this.cutOff(isAnswered ? undefined : error);
  }

  /** Closes the attempt to its handler, and decides what becomes of the key. */
  private close(answer: Answer): Ending {
    const { run, runs, journal, ownership } = this;
    const { mode, releaseOn } = ownership.policy;
    this.stop();
    this.released = run?.released || (answer.fromHandler && releaseOn.includes(answer.status));
    const acted = (other: Run) => other !== run && other.started && !other.released && !other.joined;
    return decideEnding(
      {
        mode,
        attempt: ownership.attempt,
        handlerStarted: runs.some(({ started }) => started),
        released: this.released,
        earlierRunActed: runs.some(acted),
        stepStarted: journal?.started ?? false,
        stepSaved: journal?.anySaved ?? false,
      },
      answer,
    );
  }

  /**
   * It goes on in the background if a step is still running, or MySQL does not take the write at once. It
   * rejects if "nothing was done" may be untrue, because a successor has the key.
   */
  private async giveUpKey(ending: 'free' | 'suspend'): Promise<void> {
    const { journal, ownership } = this;
    const { leases, pending } = this.context;
    const write = () => this.writeEnding(ending);
    if (journal?.isBusy) return void this.inBackground(journal.whenIdle().then(() => pending.persist(write)));
    let owned: boolean;
    try {
      owned = await write();
    } catch {
      void this.inBackground(pending.persist(write));
      if (ending === 'suspend' || ownership.policy.mode === 'plain' || leases.isFresh(ownership)) return;
      throw new IdempotencyError('idempotency_commit_failed');
    }
    this.abandon();
    if (!owned) throw this.loseLease();
  }

  private async writeEnding(ending: 'free' | 'suspend'): Promise<boolean> {
    const { journal, ownership } = this;
    const { attempts, recoveries } = this.context;
    if (ending === 'free') {
      const owned = await attempts.free(ownership);
      ownership.onFreed?.();
      return owned;
    }
    await journal?.flush();
    // The caller hears that nothing was done, so nothing may be done without it.
    if (this.released && journal)
      await recoveries.remove(
        Array.from(journal.recoverables, (name) => ({ ...ownership, name: Buffer.from(name) })),
      );
    await attempts.suspend(ownership);
    return true;
  }

  /** Through an outage the write goes on after the caller has had its 500, which turns its retry into a replay. */
  private async store(response: StoredResponse, run: Run | undefined): Promise<void> {
    const owned = await new Promise<CommitResult | undefined>((resolve) => {
      const onOutage = () => void setTimeout(() => resolve(undefined), SECOND_TRY_MS).unref();
      void this.inBackground(this.record(response, run, onOutage)).then(resolve);
    });
    if (owned instanceof Refusal) throw owned;
    if (owned === undefined) throw new IdempotencyError('idempotency_commit_failed');
    if (!owned) throw this.loseLease();
  }

  /** Resolves to nothing if the writes were refused for good. The attempt then ends as if its handler had thrown. */
  private async record(
    response: StoredResponse,
    run: Run | undefined,
    onOutage: () => void,
  ): Promise<CommitResult | undefined> {
    const { context, ownership } = this;
    const { scope, key, owner, id, attempt, policy } = ownership;
    const stored = context.codec.encodeResponse(ownership, response);
    try {
      const completion = {
        scope,
        key,
        owner,
        status: response.status,
        response: stored,
        writes: run?.writes ?? [],
      };
      const owned = await complete(context, completion, run?.joined, onOutage);
      if (owned instanceof Refusal) return await this.refuse(owned, run!, onOutage);
      if (owned)
        context.events.emit('executed', ownership, { executionId: id, attempt, status: response.status });
      else this.loseLease();
      return owned;
    } catch (error) {
      if (!(error instanceof CommitRefused)) throw error;
      context.log.error(`Execution ${id} could not be committed: ${describeError(error.cause)}`);
      if (policy.mode !== 'plain') {
        await context.pending.persist(() => context.attempts.suspend(ownership), onOutage);
      } else if (response !== WRITES_FAILED) {
        await this.record(WRITES_FAILED, undefined, onOutage);
      }
      return undefined;
    }
  }

  private async refuse(refusal: Refusal, run: Run, onOutage: () => void): Promise<CommitResult> {
    run.release();
    const ending = this.close({ status: refusal.status, fromHandler: true, succeeded: false });
    if (ending !== 'free' && ending !== 'suspend') throw new CommitRefused(refusal);
    return (await this.context.pending.persist(() => this.writeEnding(ending), onOutage)) && refusal;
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
    const { id: executionId, attempt } = this.ownership;
    if (!this.lost) this.context.events.emit('leaseLost', this.ownership, { executionId, attempt });
    this.lost = true;
    return new IdempotencyError('idempotency_lease_lost');
  }
}

const WRITES_FAILED = errorResponse(
  new IdempotencyError('idempotency_commit_failed', 'The request ran, but its writes failed.'),
);
