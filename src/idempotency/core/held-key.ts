import { describeError } from '../../shared/mysql/errors.js';
import { errorResponse } from '../codec/error-response.js';
import type { StoredResponse } from '../codec/record-codec.js';
import { IdempotencyError } from '../errors.js';
import { Refusal } from '../refusal.js';
import type { CommitResult } from '../store/records.js';
import type { Attempt } from './attempt.js';
import { CommitFailed, complete } from './completion.js';
import type { Run } from './run.js';

/** How long a caller waits for a second try at its commit. The first may have failed through another's fault. */
const SECOND_TRY_MS = 1500;

const WRITES_FAILED = errorResponse(
  new IdempotencyError('idempotency_commit_failed', 'The request ran, but its writes failed.'),
);

/** Writes the end of an attempt to its key's row. In an outage it keeps trying, even after the caller has had a 500. */
export class HeldKey {
  constructor(private readonly attempt: Attempt) {}

  /**
   * Frees the key, or leaves it to a retry. That goes on in the background if a step is still running, or MySQL does
   * not take the write at once. It rejects if "nothing was done" may be untrue, because another attempt has the key.
   */
  async giveUp(ending: 'free' | 'suspend'): Promise<void> {
    const { attempt } = this;
    const { journal, ownership } = attempt;
    const { leases, pending } = attempt.context;
    const write = () => this.writeEnding(ending);
    if (journal?.isBusy) return void this.keepingLease(journal.whenIdle().then(() => pending.persist(write)));
    let owned: boolean;
    try {
      owned = await write();
    } catch {
      void this.keepingLease(pending.persist(write));
      if (ending === 'suspend' || ownership.policy.mode === 'plain' || leases.isFresh(ownership)) return;
      throw new IdempotencyError('idempotency_commit_failed');
    }
    attempt.abandon();
    if (!owned) throw attempt.loseLease();
  }

  /** Stores a response, with the writes of `run` if that is given. If this takes too long, the caller's retry gets it. */
  async store(response: StoredResponse, run: Run | undefined): Promise<void> {
    const result = await new Promise<CommitResult | undefined>((resolve) => {
      const onOutage = () => void setTimeout(() => resolve(undefined), SECOND_TRY_MS).unref();
      void this.keepingLease(this.record(response, run, onOutage)).then(resolve);
    });
    if (result instanceof Refusal) throw result;
    if (result === undefined) throw new IdempotencyError('idempotency_commit_failed');
    if (!result) throw this.attempt.loseLease();
  }

  private async writeEnding(ending: 'free' | 'suspend'): Promise<boolean> {
    const { journal, ownership, context, isReleased } = this.attempt;
    if (ownership.isKeyless) return true;
    if (ending === 'free') {
      const owned = await context.attempts.free(ownership);
      ownership.onFreed?.();
      return owned;
    }
    await journal?.flush();
    // The caller hears that nothing was done, so a recovery must not do it later.
    for (const name of isReleased && journal ? journal.recoverables : [])
      await context.recoveries.remove({ ...ownership, name: Buffer.from(name) });
    await context.attempts.suspend(ownership);
    return true;
  }

  /** Resolves to nothing if the writes have failed for good. The attempt then ends as if its handler had thrown. */
  private async record(
    response: StoredResponse,
    run: Run | undefined,
    onOutage: () => void,
  ): Promise<CommitResult | undefined> {
    const { context, ownership } = this.attempt;
    const { scope, key, owner, id, attempt, policy, isKeyless } = ownership;
    const { status } = response;
    if (isKeyless && !run) return true;
    const stored = isKeyless ? response.body : context.codec.encodeResponse(ownership, response);
    try {
      const completion = { scope, key, owner, status, response: stored, writes: run?.writes ?? [] };
      const result = await complete(this.attempt, completion, run?.joined, onOutage);
      if (result instanceof Refusal) {
        const ending = this.attempt.endingAfter(result);
        if (ending !== 'free' && ending !== 'suspend') throw new CommitFailed(result);
        return (await context.pending.persist(() => this.writeEnding(ending), onOutage)) && result;
      }
      if (!result) this.attempt.loseLease();
      else if (!isKeyless) context.events.emit('executed', ownership, { executionId: id, attempt, status });
      return result;
    } catch (error) {
      if (!(error instanceof CommitFailed)) throw error;
      context.log.error(`Execution ${id} could not be committed: ${describeError(error.cause)}`);
      if (policy.mode !== 'plain') await context.pending.persist(() => this.writeEnding('suspend'), onOutage);
      else if (response !== WRITES_FAILED) await this.record(WRITES_FAILED, undefined, onOutage);
      return undefined;
    }
  }

  /** Keeps the lease until `work` has ended. It never rejects. */
  private async keepingLease<T>(work: Promise<T>): Promise<T | undefined> {
    const { context, ownership } = this.attempt;
    try {
      return await work;
    } catch (error) {
      context.log.error(`Execution ${ownership.id} was not recorded: ${describeError(error)}`);
      return undefined;
    } finally {
      this.attempt.abandon();
    }
  }
}
