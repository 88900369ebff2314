import {
  DatabaseBusyError,
  DatabaseUnavailableError,
  describeError,
  isServerError,
} from '../../shared/mysql/errors.js';
import type { Session } from '../../shared/mysql/session.js';
import { errorResponse } from '../codec/error-response.js';
import type { StoredResponse } from '../codec/record-codec.js';
import { IdempotencyError } from '../errors.js';
import { Refusal } from '../refusal.js';
import { applyWrites, plannerOf } from '../store/commit-writes.js';
import type { CommitResult, Completion } from '../store/records.js';
import { StalledWritesError } from '../store/shared-commits.js';
import type { Transaction } from '../transaction/transaction.js';
import type { Attempt } from './attempt.js';
import type { Run } from './run.js';

/** How long a caller waits for a second try at its commit. The first may have failed through another's fault. */
const SECOND_TRY_MS = 1500;

/** After this many tries that reached a shared write and ran out of time, the write is at fault. */
const MAX_STALLED_COMMITS = 3;

/** A shared write that MySQL has refused for this long, though not for a lock, counts as having thrown. */
const MAX_STALLED_MS = 3_600_000;

const WRITES_FAILED = errorResponse(
  new IdempotencyError('idempotency_commit_failed', 'The request ran, but its writes failed.'),
);

/** What the caller gets in place of the handler's answer, if anything. */
type Failure = IdempotencyError | Refusal | undefined;

class KeyLost extends Error {}

/** The response could not be committed with its writes, and trying again cannot help. */
class CommitFailed extends Error {}

/**
 * Writes the end of an attempt to its key's row. In an outage it keeps trying, even after the caller has had a 500. The
 * exception is a request's own transaction, whose writes are lost with its connection.
 */
export class HeldKey {
  private readonly context = this.attempt.context;
  private readonly ownership = this.attempt.ownership;
  /** Set while a caller waits for its response to be stored. */
  private answer?: (failure: Failure) => void;

  constructor(private readonly attempt: Attempt) {}

  /**
   * Frees the key, or leaves it to a retry. That goes on in the background if a step is still running, or MySQL does
   * not take the write at once. It rejects if "nothing was done" may be untrue, because another attempt has the key.
   */
  async giveUp(ending: 'free' | 'suspend'): Promise<void> {
    const { attempt, context, ownership } = this;
    const { journal } = attempt;
    const write = () => this.writeEnding(ending);
    if (journal?.isBusy) return void this.keepingLease(journal.whenIdle().then(() => this.persist(write)));
    let owned: boolean;
    try {
      owned = await write();
    } catch {
      void this.keepingLease(this.persist(write));
      if (ending === 'suspend' || ownership.policy.mode === 'plain' || context.leases.isFresh(ownership))
        return;
      throw new IdempotencyError('idempotency_commit_failed');
    }
    attempt.stopHolding();
    if (!owned) throw attempt.loseLease();
  }

  /** Stores a response, with the writes of `run` if that is given. If this takes too long, the caller's retry gets it. */
  async store(toStore: () => StoredResponse, run?: Run): Promise<void> {
    const failure = await new Promise<Failure>((resolve) => {
      this.answer = resolve;
      void this.keepingLease(this.record(toStore, run)).then(resolve);
    });
    if (failure) throw failure;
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

  /** If the writes fail for good, the attempt ends as if its handler had thrown. */
  private async record(toStore: () => StoredResponse, run?: Run): Promise<Failure> {
    const { context, ownership } = this;
    const { scope, key, owner, id, attempt, policy, isKeyless } = ownership;
    if (isKeyless && !run) return undefined;
    const response = toStore();
    const { status } = response;
    const stored = isKeyless ? response.body : context.codec.encodeResponse(ownership, response);
    try {
      const completion = { scope, key, owner, status, response: stored, writes: run?.writes ?? [] };
      const result = await (run?.joined || this.needsOwnTransaction(completion)
        ? this.commitInTransaction(completion, run?.joined)
        : this.commitInBatch(completion));
      if (result instanceof Refusal) return await this.refuse(result);
      if (!result) return this.attempt.loseLease();
      if (!isKeyless) context.events.emit('executed', ownership, { executionId: id, attempt, status });
      return undefined;
    } catch (error) {
      if (!(error instanceof CommitFailed)) throw error;
      context.log.error(`Execution ${id} could not be committed: ${error.message}`);
      if (policy.mode !== 'plain') await this.persist(() => this.writeEnding('suspend'));
      else if (response !== WRITES_FAILED) await this.record(() => WRITES_FAILED);
      return new IdempotencyError('idempotency_commit_failed');
    }
  }

  /** An `onCommit` write has turned the request down. */
  private async refuse(refusal: Refusal): Promise<Failure> {
    const ending = this.attempt.endingAfter(refusal);
    if (ending !== 'free' && ending !== 'suspend') throw new CommitFailed(describeError(refusal));
    return (await this.persist(() => this.writeEnding(ending))) ? refusal : this.attempt.loseLease();
  }

  /** A shared batch cannot run a write that needs its request's async context, or the handle of another ORM. */
  private needsOwnTransaction(completion: Completion): boolean {
    const { writes } = completion;
    if (writes.some((write) => write.context)) return true;
    return writes.length > 0 && this.context.settings.transaction !== undefined && !plannerOf([completion]);
  }

  /**
   * Decides whether a response is tried again or given up. Before an error gets here, `Database` has repeated the
   * batch until its deadline, and the `Batcher` has split it to spare the other responses.
   */
  private commitInBatch(completion: Completion): Promise<CommitResult> {
    const { attempts, log } = this.context;
    const hasWrites = completion.writes.length > 0;
    let hangs = 0;
    let stalledAt: number | undefined;
    let hasLogged = false;
    return this.persist(async () => {
      try {
        if (!hasWrites) return await attempts.complete(completion);
        return await (stalledAt === undefined ? attempts.commit : attempts.commitAlone)(completion);
      } catch (cause) {
        if (cause instanceof Refusal) return cause;
        if (cause instanceof StalledWritesError) {
          const stalledMs = performance.now() - (stalledAt ??= performance.now());
          if (cause.hung && ++hangs === MAX_STALLED_COMMITS)
            throw new CommitFailed('its onCommit writes keep timing out');
          if (stalledMs > MAX_STALLED_MS) throw new CommitFailed(cause.reason);
        }
        if (cause instanceof DatabaseUnavailableError) throw cause;
        if (hasWrites || !isServerError(cause)) throw new CommitFailed(describeError(cause));
        // The statement is all ours, so the fault is on the server, as with a privilege that was taken away.
        if (!hasLogged) log.error(`A response is kept until MySQL takes it: ${describeError(cause)}`);
        hasLogged = true;
        throw new DatabaseBusyError(describeError(cause));
      }
    });
  }

  /** The app's writes run once. After an outage, only connecting and the check of a lost COMMIT are repeated. */
  private async commitInTransaction(completion: Completion, ofHandler?: Transaction): Promise<CommitResult> {
    const { database, table, codec } = this.context;
    const transaction = ofHandler ?? (await this.persist(() => this.begin(completion)));
    const store = async (session: Session) => {
      if ((await session.write(table.completion([completion], true))) !== 1) throw new KeyLost();
    };
    const wasCommitted = async () => {
      await this.persist(() => database.run((session) => table.shiftLeases(session, [completion])));
      const [row] = await this.persist(() =>
        database.run((session) => table.readOwned(session, [completion])),
      );
      return row?.state === 'completed';
    };
    try {
      await applyWrites(transaction, [completion], codec.values);
      await (this.ownership.isKeyless ? transaction.commit() : transaction.commit(store, wasCommitted));
      return true;
    } catch (cause) {
      await transaction.rollBack();
      if (cause instanceof KeyLost) return false;
      if (cause instanceof Refusal && !transaction.wasBroken) return cause;
      throw new CommitFailed(describeError(cause));
    }
  }

  /** A connection that broke while it was idle must show that now, before the app's function has been called. */
  private async begin(completion: Completion): Promise<Transaction> {
    const { database, table, transactions } = this.context;
    const transaction = transactions.create(this.attempt);
    try {
      await transaction.connect();
    } catch (error) {
      transaction.fail(error as Error);
      await transaction.rollBack();
      throw new DatabaseUnavailableError(describeError(error));
    }
    const probe = () => database.run((session) => table.shiftLeases(session, [completion]));
    transaction.patience = { onOutage: () => this.onOutage(), untilUnlocked: () => this.persist(probe) };
    return transaction;
  }

  private persist<T>(write: () => Promise<T>): Promise<T> {
    return this.context.pending.persist(write, () => this.onOutage());
  }

  private onOutage(): void {
    setTimeout(() => this.answer?.(new IdempotencyError('idempotency_commit_failed')), SECOND_TRY_MS).unref();
  }

  /** Keeps the lease until `work` has ended. It never rejects. */
  private async keepingLease<T>(work: Promise<T>): Promise<T | IdempotencyError> {
    try {
      return await work;
    } catch (error) {
      this.context.log.error(`Execution ${this.ownership.id} was not recorded: ${describeError(error)}`);
      return new IdempotencyError('idempotency_commit_failed');
    } finally {
      this.attempt.stopHolding();
    }
  }
}
