import { setTimeout as sleep } from 'node:timers/promises';
import type { EntityManager } from 'typeorm';
import { DatabaseUnavailableError, describeError } from '../../shared/mysql/errors.js';
import { IdempotencyError } from '../errors.js';
import type { Execution } from '../execution.js';
import { StalledWritesError } from '../store/attempt-store.js';
import type { CommitWrite, CommitWriter } from '../store/records.js';
import type { LifecycleContext } from './context.js';
import { decideEnding, type Ending, type Verdict } from './ending.js';
import { errorResponse } from '../codec/error-response.js';
import type { Lease } from './leases.js';
import type { RecordIdentity, StoredResponse } from '../codec/record-codec.js';
import { Steps } from './steps.js';

/** After this many tries that reached the app's writes and ran out of time, the writes are at fault. */
const MAX_STALLED_COMMITS = 3;

/** How long a caller waits for a second try at its commit. The first may have failed through another's fault. */
const SECOND_TRY_MS = 1500;

export interface Ownership extends Lease, RecordIdentity {
  id: string;
  attempt: number;
  resumable: boolean;
  savedSteps: ReadonlyMap<string, unknown>;
  /** Called once the key has been freed. */
  onFreed?: () => void;
}

/** One owner's turn at a key, from its claim to the write that ends it. */
export class Attempt implements Execution {
  readonly id: string;
  readonly attempt: number;
  readonly key: Buffer;
  private steps?: Steps;
  private readonly writes: CommitWrite[] = [];
  private handlerStarted = false;
  private released = false;
  private ended = false;
  private holding = true;
  private lost = false;

  constructor(
    private readonly context: LifecycleContext,
    private readonly ownership: Ownership,
  ) {
    this.id = ownership.id;
    this.attempt = ownership.attempt;
    this.key = ownership.key;
    context.leases.hold(ownership);
    context.pending.enter();
  }

  step<T>(name: string, fn: () => T | Promise<T>): Promise<T> {
    return this.openSteps().step(name, fn);
  }

  transaction<T>(name: string, fn: (manager: EntityManager) => T | Promise<T>): Promise<T> {
    return this.openSteps().transaction(name, fn);
  }

  onCommit(writer: CommitWriter<never>, item?: unknown): void {
    this.assertOpen();
    // Without an item, the function is one request's write, even if many requests pass the same one.
    this.writes.push({ writer: item === undefined ? (manager) => writer(manager, []) : writer, item });
  }

  release(): void {
    this.released = true;
  }

  /** Call just before the handler. It throws if the caller has had an answer already, such as a timeout. */
  start(): void {
    this.assertOpen();
    // An interceptor that retries runs the handler again, and the writes of the run that failed must not count.
    if (this.handlerStarted) this.writes.length = 0;
    this.handlerStarted = true;
  }

  /** Closes the attempt to its handler and decides what becomes of the key. `letGo` or `store` then writes that. */
  end(verdict: Verdict): Ending {
    this.ended = true;
    this.steps?.close();
    return decideEnding(
      {
        resumable: this.ownership.resumable,
        attempt: this.attempt,
        handlerStarted: this.handlerStarted,
        released: this.released,
        stepStarted: this.steps?.started ?? false,
        stepSaved: this.steps?.anySaved ?? false,
      },
      verdict,
    );
  }

  /** Ends an attempt whose handler will never start. */
  async cancel(): Promise<void> {
    await this.letGo(this.end({ status: 0, fromHandler: false, succeeded: false }) as 'free' | 'suspend');
  }

  /**
   * Ends with `free` or `suspend`, whether or not MySQL takes the write at once. It resolves to an error
   * to send instead if "nothing was done" may be untrue, because a successor has the key.
   */
  async letGo(ending: 'free' | 'suspend'): Promise<IdempotencyError | undefined> {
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
    try {
      const owned = await write();
      this.abandon();
      return owned ? undefined : this.loseLease();
    } catch {
      void this.inBackground(pending.persist(write));
      const inDoubt = ending === 'free' && this.ownership.resumable && !leases.isFresh(this.ownership);
      return inDoubt ? new IdempotencyError('idempotency_commit_failed') : undefined;
    }
  }

  /** Ends with `store` or `commit`. The response may leave only if this resolves. */
  async store(ending: 'store' | 'commit', response: StoredResponse): Promise<void> {
    const writes = ending === 'commit' ? this.writes : [];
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

  /** Stops renewing the lease. An attempt that has not ended may still end, as a paused one may. */
  abandon(): void {
    if (!this.holding) return;
    this.holding = false;
    this.context.leases.drop(this.ownership);
    this.context.pending.leave();
  }

  private async complete(response: StoredResponse, writes: readonly CommitWrite[], alone: boolean) {
    const { attempts, codec, events } = this.context;
    const { scope, key, owner } = this.ownership;
    const stored = codec.encodeResponse(this.ownership, response);
    const owned = await attempts.complete({ scope, key, owner, response: stored, writes }, alone);
    if (owned) {
      events.emit('executed', this.ownership, {
        executionId: this.id,
        attempt: this.attempt,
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
      log.error(`Execution ${this.id} could not be committed: ${describeError(error)}`);
      await pending.persist(() => this.fail());
      return undefined;
    }
  }

  /** The response was refused for good, so the attempt ends as if its handler had thrown. */
  private async fail(): Promise<void> {
    if (this.ownership.resumable) return this.context.attempts.suspend(this.ownership);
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
      this.context.log.error(`Execution ${this.id} was not recorded: ${describeError(error)}`);
      return undefined;
    } finally {
      this.abandon();
    }
  }

  private openSteps(): Steps {
    this.steps ??= new Steps(this.context, this.ownership, this.ownership.savedSteps, () => this.loseLease());
    if (this.ended) this.steps.close();
    return this.steps;
  }

  private assertOpen(): void {
    if (this.ended) throw new IdempotencyError('idempotency_lease_lost');
  }

  private loseLease(): IdempotencyError {
    if (!this.lost)
      this.context.events.emit('leaseLost', this.ownership, { executionId: this.id, attempt: this.attempt });
    this.lost = true;
    return new IdempotencyError('idempotency_lease_lost');
  }
}
