import { atMost } from '../../shared/mysql/deadline.js';
import type { Session } from '../../shared/mysql/session.js';
import { orderedUuid, uuidFromBytes } from '../../shared/mysql/uuid.js';
import { errorResponse } from '../codec/error-response.js';
import type { RecordIdentity, SavedSteps, StoredResponse } from '../codec/record-codec.js';
import { STALL_MS } from '../durations.js';
import { IdempotencyError } from '../errors.js';
import type { Policy } from '../options.js';
import type { Refusal } from '../refusal.js';
import type { TransactionOwner } from '../transaction/transaction.js';
import type { LifecycleContext } from './context.js';
import { decideEnding, type Answer, type Ending } from './ending.js';
import { HeldKey } from './held-key.js';
import type { Lease } from './leases.js';
import { Run } from './run.js';
import { StepJournal } from './step-journal.js';

export interface Ownership extends Lease, RecordIdentity {
  id: string;
  attempt: number;
  policy: Policy;
  savedSteps?: SavedSteps;
  /** Called once the key has been freed. */
  onFreed?: () => void;
  /** The call came without a key, so its transaction is all that there is to end. */
  isKeyless?: boolean;
}

/** One owner's time with a key, from its claim to the write that ends it. */
export class Attempt implements TransactionOwner {
  journal?: StepJournal;
  /** The handler has said that it did nothing. */
  isReleased = false;
  /** Nothing more may start under this attempt. */
  ended = false;
  private readonly key = new HeldKey(this);
  private readonly runs: Run[] = [];
  private lost = false;
  /** One of its transactions was refused, so it fails whatever the handler makes of that. */
  private isRefused = false;
  private timer?: NodeJS.Timeout;
  /** Why the attempt was cut off, which is then the caller's answer. */
  private cutOffBy?: IdempotencyError;

  constructor(
    readonly context: LifecycleContext,
    readonly ownership: Ownership,
  ) {
    if (!ownership.isKeyless)
      context.leases.hold(ownership, () => this.cutOff(this.ended ? undefined : this.loseLease()));
    context.pending.enter(this);
    const { maxRunMs } = ownership.policy;
    if (maxRunMs !== undefined) this.timer = setTimeout(() => void this.timeOut(maxRunMs), maxRunMs).unref();
  }

  /** For a transactional handler's call that has no key. */
  static withoutKey(context: LifecycleContext, policy: Policy): Attempt {
    const [none, owner] = [Buffer.alloc(0), orderedUuid()];
    const identity = { scope: none, key: none, owner, executionId: owner, id: uuidFromBytes(owner) };
    return new Attempt(context, { ...identity, attempt: 1, renewedAt: 0, policy, isKeyless: true });
  }

  get policy(): Policy {
    return this.ownership.policy;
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
    return (this.journal ??= new StepJournal(this));
  }

  /** Throws if nothing more may be done under this attempt. */
  assertOpen(): void {
    if (this.isRefused) throw refused();
    if (this.ended) throw new IdempotencyError('idempotency_lease_lost');
  }

  onRefused(): void {
    this.isRefused = true;
    if (this.journal) this.journal.failure ??= refused();
  }

  async setResumable(session: Session, isResumable: boolean): Promise<void> {
    const { context, ownership } = this;
    if (ownership.isKeyless || this.policy.mode === 'plain') return;
    if ((await context.table.setResumable(session, ownership, isResumable)) !== 1) throw this.loseLease();
  }

  /**
   * Ends the attempt, on every transport. The answer may leave only if this resolves; otherwise the caller
   * gets the `IdempotencyError` or `Refusal`. `handlerSends` says that the handler writes the answer itself, and
   * `toStore` is called only if the answer is to be replayed.
   */
  async finish(status: number, toStore: () => StoredResponse, handlerSends = false): Promise<Ending> {
    const { run, journal } = this;
    const state = run && !run.interrupted ? run.state : undefined;
    // The answer waits for steps that the handler left running. They are saved even if they take longer.
    if (state && journal?.isBusy) await atMost(STALL_MS, journal.whenIdle());
    // First, because the rollback itself may be refused.
    if (run?.joined && (status >= 400 || run.released)) await run.discard();
    if (this.cutOffBy) throw this.cutOffBy;
    const ending = this.close({
      status: this.isRefused || (run?.joined?.wasBroken && status >= 400) ? 500 : status,
      fromHandler: state === 'threw' || (state !== undefined && handlerSends),
      succeeded: state === 'returned' || (state === 'running' && handlerSends),
    });
    if (run?.joined && ending !== 'commit') await run.discard();
    if (ending === 'free' || ending === 'suspend') await this.key.giveUp(ending);
    else if (this.isRefused) await this.key.store(() => errorResponse(refused()));
    else await this.key.store(toStore, ending === 'commit' ? run : undefined);
    if (this.isRefused) throw refused();
    return ending;
  }

  /** For an `onCommit` write that has turned the request down, which counts as `release()`. */
  endingAfter({ status }: Refusal): Ending {
    this.run!.release();
    return this.close({ status, fromHandler: true, succeeded: false });
  }

  /** Ends an attempt whose handler will never start. */
  async cancel(): Promise<void> {
    this.ended = true;
    await this.key.giveUp(this.ownership.attempt === 1 ? 'free' : 'suspend').catch(() => undefined);
  }

  /** Ends an attempt that has no caller, and leaves the key for a retry. */
  async suspend(): Promise<void> {
    if (this.cutOffBy) return;
    this.ended = true;
    await this.key.giveUp('suspend');
  }

  /**
   * Stops renewing the lease and holding up a shutdown. Every attempt calls it, usually after its last write. A later
   * write still counts if the key is running under this token.
   */
  stopHolding(): void {
    this.context.leases.drop(this.ownership);
    this.context.pending.leave(this);
    clearTimeout(this.timer);
    void this.run?.discard();
  }

  /** Without an error, the attempt has had its answer and only stops waiting. */
  private cutOff(error: IdempotencyError | undefined): void {
    if (error) {
      this.ended = true;
      this.cutOffBy = error;
    }
    for (const run of this.runs) run.cutOff(error ?? new IdempotencyError('idempotency_lease_lost'));
    this.stopHolding();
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
    this.ended = true;
    if (!isAnswered) this.cutOffBy = error;
    // If this fails, the lease runs out to the same effect.
    if (!this.ownership.isKeyless)
      await pending.during(() => attempts.suspend(this.ownership)).catch(() => undefined);
    this.cutOff(isAnswered ? undefined : error);
  }

  /** Closes the attempt to its handler, and decides what becomes of the key. */
  private close(answer: Answer): Ending {
    const { run, runs, journal, ownership } = this;
    const { mode, releaseOn } = ownership.policy;
    this.ended = true;
    this.isReleased =
      !this.isRefused && (run?.released || (answer.fromHandler && releaseOn.includes(answer.status)));
    const acted = (other: Run) => other !== run && other.started && !other.released && !other.joined;
    return decideEnding(
      {
        mode,
        attempt: ownership.attempt,
        handlerStarted: runs.some(({ started }) => started),
        released: this.isReleased,
        earlierRunActed: runs.some(acted),
        stepStarted: journal?.started ?? false,
        stepSaved: journal?.anySaved ?? false,
        threwFinalError: run?.threwFinalError && !journal?.failure,
      },
      answer,
    );
  }

  /** Reports, once, that the key has another owner. */
  loseLease(): IdempotencyError {
    const { id: executionId, attempt } = this.ownership;
    if (!this.lost) this.context.events.emit('leaseLost', this.ownership, { executionId, attempt });
    this.lost = true;
    return new IdempotencyError('idempotency_lease_lost');
  }
}

const refused = () =>
  new IdempotencyError(
    'idempotency_commit_failed',
    "The request did something that one transaction cannot do. The server's log has the cause.",
  );
