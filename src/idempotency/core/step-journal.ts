import { DatabaseUnavailableError } from '../../shared/mysql/errors.js';
import type { Session } from '../../shared/mysql/session.js';
import type { RecordIdentity, SavedSteps } from '../codec/record-codec.js';
import { kindOfEntry, type OrderEntry, type StepEntry } from '../codec/step-entry.js';
import { IdempotencyError } from '../errors.js';
import type { SavedStep } from '../store/records.js';
import type { Transaction } from '../transaction/transaction.js';
import type { LifecycleContext } from './context.js';
import type { Lease } from './leases.js';

/** The step that holds the input of a recoverable call. */
export const inputStep = (name: string) => `input of ${name}`;

const MAX_STEP_BYTES = 4 * 1024 * 1024;

/** What the steps of a key have saved, and the saves of one attempt that are under way. */
export class StepJournal {
  started = false;
  closed = false;
  readonly entries: Map<string, StepEntry>;
  /** The `@Recoverable` methods that this attempt has called. */
  readonly recoverables = new Set<string>();
  readonly running = new Map<string, Promise<void>>();
  /** Once a save is in doubt or the key is lost, no later step can be trusted to run once. */
  failure?: IdempotencyError;
  private bytes: number;
  /** Entries that the next step, or the end of the attempt, must store first. */
  private notes: SavedStep[] = [];
  private flushing?: Promise<void>;

  constructor(
    private readonly context: LifecycleContext,
    private readonly record: Lease & RecordIdentity,
    earlier: SavedSteps,
    private readonly loseLease: () => IdempotencyError,
  ) {
    this.entries = new Map(earlier.entries);
    this.bytes = earlier.bytes;
  }

  get isBusy(): boolean {
    return this.running.size > 0;
  }

  /** Whether some step has done its work, or yet may. */
  get anySaved(): boolean {
    const done = (entry: StepEntry) => ['result', 'unsaved'].includes(kindOfEntry(entry));
    const inputs = Array.from(this.recoverables, inputStep);
    return this.isBusy || [...this.entries].some(([name, entry]) => done(entry) && !inputs.includes(name));
  }

  ordersIn(parent: string): OrderEntry[] {
    const orders = [...this.entries.values()].filter((entry) => kindOfEntry(entry) === 'order');
    return (orders as OrderEntry[]).filter((entry) => entry[2] === parent);
  }

  async whenIdle(): Promise<void> {
    while (this.isBusy) await Promise.allSettled(this.running.values());
  }

  assertOpen(): void {
    if (this.failure) throw this.failure;
    if (this.closed) throw new IdempotencyError('idempotency_lease_lost');
  }

  /** Runs a step's `work`, once all that went before it is durable and the key is surely still ours. */
  track(name: string, work: () => Promise<void>): Promise<void> {
    const running = this.guarded(work).finally(() => this.running.delete(name));
    this.running.set(name, running);
    return running;
  }

  /** It throws if the entry would take the key's steps, inherited ones included, past their limit. */
  frame(name: string, entry: StepEntry, limited = true): SavedStep {
    const { scope, key, owner } = this.record;
    const frame = this.context.codec.encodeStep(this.record, name, entry);
    if (limited && this.bytes + frame.length > MAX_STEP_BYTES)
      throw new RangeError(`steps may save ${MAX_STEP_BYTES} bytes in all`);
    this.bytes += frame.length;
    return { scope, key, owner, frame };
  }

  /** Records an entry now, and stores it before anything that follows. */
  note(name: string, entry: StepEntry, step = this.frame(name, entry, false)): void {
    this.entries.set(name, entry);
    this.notes.push(step);
  }

  /** Stores the notes. Those that an outage refuses stay, so that the next attempt need not pay for them again. */
  async flush(): Promise<void> {
    while (this.flushing) await this.flushing.catch(() => undefined);
    if (this.notes.length === 0) return;
    await (this.flushing = this.store([...this.notes]).finally(() => (this.flushing = undefined)));
  }

  /** Commits a step's transaction, with its entry as the last write. */
  async commitWith(transaction: Transaction, name: string, entry: StepEntry, step: SavedStep): Promise<void> {
    const { attempts } = this.context;
    const save = async (session: Session) => {
      if (!(await attempts.saveStepIn(session, step))) throw (this.failure = this.loseLease());
    };
    try {
      await transaction.commit(save, () => attempts.hasStep(step));
      this.entries.set(name, entry);
    } catch (error) {
      if (transaction.outcome === 'in doubt')
        this.failure ??= new IdempotencyError('idempotency_commit_failed');
      this.bytes -= step.frame.length;
      throw error;
    }
  }

  private async guarded(work: () => Promise<void>): Promise<void> {
    const { leases } = this.context;
    try {
      if (this.notes.length > 0) await this.flush();
      if (!leases.isFresh(this.record) && !(await leases.renew([this.record])))
        this.failure ??= this.loseLease();
      if (this.failure) throw this.failure;
      await work();
      if (this.failure) throw this.failure;
    } catch (error) {
      if (!(error instanceof DatabaseUnavailableError)) throw error;
      throw (this.failure = new IdempotencyError('idempotency_commit_failed'));
    }
  }

  private async store(steps: SavedStep[]): Promise<void> {
    const frame = steps.length === 1 ? steps[0]!.frame : Buffer.concat(steps.map((step) => step.frame));
    const owned = await this.context.attempts.saveStep({ ...steps[0]!, frame });
    this.notes = this.notes.slice(steps.length);
    if (!owned) this.failure ??= this.loseLease();
  }
}
