import type { EntityManager } from 'typeorm';
import { errorOfEntry, failureEntry, FORGOTTEN, kindOfEntry } from '../codec/step-entry.js';
import type { StepValues } from '../codec/step-value.js';
import { IdempotencyError } from '../errors.js';
import type { SavedStep } from '../store/records.js';
import type { TransactionOwner } from '../transaction/transaction.js';
import type { LifecycleContext } from './context.js';
import type { StepJournal } from './step-journal.js';

const MAX_CAUSES = 20;

/** The steps of one run of a handler. */
export class Steps {
  /** Names that are saved or under way in this run. A name whose function threw may be used again. */
  private readonly used = new Set<string>();
  /** Names that have thrown in this run. Asking for one again is the handler's own retry. */
  private readonly thrown = new Set<string>();
  /** The errors of this run's own calls, and whether each has been saved. */
  private readonly failures = new Map<string, { error: unknown; saved: boolean }>();
  private handlerEnded = false;

  constructor(
    private readonly context: LifecycleContext,
    private readonly journal: StepJournal,
    private readonly owner: TransactionOwner,
  ) {}

  step<T>(name: string, fn: () => T | Promise<T>, values?: StepValues): Promise<T> {
    return this.once(name, async () => {
      const result = await this.context.transactions.guardStep(name, fn);
      try {
        this.journal.note(name, ...this.encode(name, result, values));
      } catch (error) {
        // It has acted, so it must not run again.
        this.journal.note(name, ['unsaved', (error as Error).message]);
      }
      await this.journal.flush();
    });
  }

  transaction<T>(name: string, fn: (manager: EntityManager) => T | Promise<T>): Promise<T> {
    const { transactions } = this.context;
    return this.once(name, async () => {
      const transaction = transactions.create(this.owner);
      await transactions.runStep(name, transaction, fn, async (result) =>
        this.journal.commitWith(transaction, name, ...this.encode(name, result)),
      );
    });
  }

  saveFailure(name: string, error: unknown): void {
    this.journal.note(name, failureEntry(this.context.codec.values, error));
  }

  /** A step whose error came out of the handler runs again on the next attempt. */
  handlerThrew(error: unknown): void {
    this.handlerEnded = true;
    const escaped = causesOf(error);
    for (const [name, failure] of this.failures)
      if (failure.saved && escaped.has(failure.error)) this.journal.note(name, FORGOTTEN);
  }

  private async once<T>(name: string, perform: () => Promise<void>): Promise<T> {
    const { journal } = this;
    journal.assertOpen();
    if (this.used.has(name))
      throw new Error(`The step "${name}" has already run. Each step needs its own name.`);
    this.used.add(name);
    journal.started = true;
    try {
      // A run that an interceptor gave up on may still be in this step.
      while (journal.running.has(name)) await journal.running.get(name)!.catch(() => undefined);
      if (!this.isAnswered(name)) await this.call(name, perform);
      const entry = journal.entries.get(name);
      if (kindOfEntry(entry) !== 'result') throw errorOfEntry(this.context.codec.values, entry);
      return this.context.codec.decodeResult(entry) as T;
    } catch (error) {
      this.used.delete(name);
      this.thrown.add(name);
      throw error;
    }
  }

  private isAnswered(name: string): boolean {
    if (!this.journal.entries.has(name)) return false;
    const kind = kindOfEntry(this.journal.entries.get(name));
    return kind === 'failure' ? !this.thrown.has(name) : kind !== 'forgotten';
  }

  private async call(name: string, perform: () => Promise<void>): Promise<void> {
    this.failures.delete(name);
    // The handler has gone on after these errors. A later attempt must meet them too, or it would take another path.
    for (const [other, failure] of this.handlerEnded ? [] : this.failures) {
      if (!failure.saved) this.saveFailure(other, failure.error);
      failure.saved = true;
    }
    try {
      await this.journal.track(name, perform);
    } catch (error) {
      const saved = kindOfEntry(this.journal.entries.get(name)) === 'failure';
      if (!(error instanceof IdempotencyError)) this.failures.set(name, { error, saved });
      throw error;
    }
  }

  private encode(
    name: string,
    result: unknown,
    values = this.context.codec.values,
  ): [entry: unknown, step: SavedStep] {
    try {
      const entry = values.encode(result);
      return [entry, this.journal.frame(name, entry)];
    } catch (cause) {
      throw new Error(`The result of the step "${name}" cannot be saved: ${(cause as Error).message}`, {
        cause,
      });
    }
  }
}

/** An error, and those that it wraps. */
function causesOf(error: unknown): Set<unknown> {
  const found = new Set([error]);
  for (const each of found) {
    if (found.size > MAX_CAUSES) break;
    const { cause, errors } = Object(each) as { cause?: unknown; errors?: unknown };
    for (const inner of [cause, ...(Array.isArray(errors) ? (errors as unknown[]) : [])])
      if (inner !== undefined) found.add(inner);
  }
  return found;
}
