import { deadlineFor } from '../../shared/mysql/database.js';
import { DatabaseUnavailableError } from '../../shared/mysql/errors.js';
import type { Session } from '../../shared/mysql/session.js';
import { failureEntry, kindOfEntry, type OrderEntry, type StepEntry } from '../codec/step-entry.js';
import { IdempotencyError } from '../errors.js';
import type { SavedStep } from '../store/records.js';
import type { Transaction } from '../transaction/transaction.js';
import type { Attempt } from './attempt.js';

/** The step that holds the input of a recoverable call. */
export const inputStep = (name: string) => `input of ${name}`;

/** The entry that names the steps around a recoverable call, if there are any. */
export const stepsAround = (name: string) => `steps around ${name}`;

const MAX_STEP_BYTES = 4 * 1024 * 1024;

/** What the steps of a key have saved, and the saves of one attempt that are under way. */
export class StepJournal {
  started = false;
  readonly entries = new Map<string, StepEntry>(this.attempt.ownership.savedSteps?.entries);
  /** The `@Recoverable` methods that this attempt has called. */
  readonly recoverables = new Set<string>();
  readonly running = new Map<string, Promise<void>>();
  /** Once a save is in doubt or the key is lost, no later step can be trusted to run once. */
  failure?: IdempotencyError;
  private bytes = this.attempt.ownership.savedSteps?.bytes ?? 0;
  /** Encoded entries that are not in MySQL yet. The next step, or the end of the attempt, stores them first. */
  private readonly notes: Buffer[] = [];
  private flushing?: Promise<void>;

  constructor(private readonly attempt: Attempt) {}

  get isBusy(): boolean {
    return this.running.size > 0;
  }

  /** Whether any step has done its work or is still running. The saved input of a recoverable call does not count. */
  get anySaved(): boolean {
    const done = (entry: StepEntry) => ['result', 'unsaved'].includes(kindOfEntry(entry));
    const inputs = Array.from(this.recoverables, inputStep);
    return this.isBusy || [...this.entries].some(([name, entry]) => done(entry) && !inputs.includes(name));
  }

  /** Whether the step has a saved result or a saved error. */
  isAnswered(name: string): boolean {
    return this.entries.has(name) && kindOfEntry(this.entries.get(name)) !== 'forgotten';
  }

  ordersIn(parent: string): OrderEntry[] {
    const orders = [...this.entries.values()].filter((entry) => kindOfEntry(entry) === 'order');
    return (orders as OrderEntry[]).filter((entry) => entry[2] === parent);
  }

  async whenIdle(): Promise<void> {
    while (this.isBusy) await Promise.allSettled(this.running.values());
  }

  /** Runs a step's `work`, once all that went before it is durable and the key is surely still ours. */
  track(name: string, work: () => Promise<void>): Promise<void> {
    const running = this.guarded(work).finally(() => this.running.delete(name));
    this.running.set(name, running);
    return running;
  }

  /** Encodes an entry. If `limited`, it throws when the steps of all the key's attempts would be too large. */
  frame(name: string, entry: StepEntry, limited = true): Buffer {
    const { context, ownership } = this.attempt;
    const frame = context.codec.encodeStep(ownership, name, entry);
    if (limited && this.bytes + frame.length > MAX_STEP_BYTES)
      throw new RangeError(`steps may save ${MAX_STEP_BYTES} bytes in all`);
    this.bytes += frame.length;
    return frame;
  }

  /** Adds an entry in memory. The next `flush` stores it, which happens before any further step runs. */
  note(name: string, entry: StepEntry, frame = this.frame(name, entry, false)): void {
    this.entries.set(name, entry);
    this.notes.push(frame);
  }

  noteFailure(name: string, error: unknown): void {
    this.note(name, failureEntry(this.attempt.context.codec.values, error));
  }

  /** Stores the noted entries. After an outage they are kept for a later flush, so that their steps need not run again. */
  async flush(): Promise<void> {
    while (this.flushing) await this.flushing.catch(() => undefined);
    if (this.notes.length === 0) return;
    await (this.flushing = this.store().finally(() => (this.flushing = undefined)));
  }

  /** Commits a step's transaction, with its entry as the last write. */
  async commitWith(transaction: Transaction, name: string, entry: StepEntry, frame: Buffer): Promise<void> {
    const { database, table } = this.attempt.context;
    const step = this.stepOf(frame);
    const save = async (session: Session) => {
      if ((await table.appendSteps(session, [step], true)) !== 1)
        throw (this.failure = this.attempt.loseLease());
    };
    try {
      await transaction.commit(save, () =>
        database.run(
          async (session) => (await table.wereSaved(session, [step]))[0]!,
          deadlineFor(frame.length),
        ),
      );
      this.entries.set(name, entry);
    } catch (error) {
      if (transaction.outcome === 'in doubt')
        this.failure ??= new IdempotencyError('idempotency_commit_failed');
      this.bytes -= frame.length;
      throw error;
    }
  }

  private async guarded(work: () => Promise<void>): Promise<void> {
    const { context, ownership } = this.attempt;
    try {
      if (this.notes.length > 0) await this.flush();
      if (!context.leases.isFresh(ownership) && !(await context.leases.renew([ownership])))
        this.failure ??= this.attempt.loseLease();
      if (this.failure) throw this.failure;
      await work();
      if (this.failure) throw this.failure;
    } catch (error) {
      if (!(error instanceof DatabaseUnavailableError)) throw error;
      throw (this.failure = new IdempotencyError('idempotency_commit_failed'));
    }
  }

  private async store(): Promise<void> {
    const { length } = this.notes;
    const owned = await this.attempt.context.attempts.saveStep(this.stepOf(Buffer.concat(this.notes)));
    this.notes.splice(0, length);
    if (!owned) this.failure ??= this.attempt.loseLease();
  }

  private stepOf(frame: Buffer): SavedStep {
    const { scope, key, owner } = this.attempt.ownership;
    return { scope, key, owner, frame };
  }
}
