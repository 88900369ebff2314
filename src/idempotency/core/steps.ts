import type { EntityManager } from 'typeorm';
import { errorOfEntry, kindOfEntry } from '../codec/step-entry.js';
import type { StepValues } from '../codec/step-value.js';
import { IdempotencyError } from '../errors.js';
import { currentScope, inScope } from '../transaction/scope.js';
import type { Attempt } from './attempt.js';
import { StepOrder } from './step-order.js';

/** The journal's name for a step's error. It is numbered, because a handler may call a step again after it has thrown. */
const failureName = (name: string, calls: number) => `error ${calls + 1} of ${name}`;

interface StepOptions {
  /** Encodes the result, in place of the module's codec. */
  values?: StepValues;
  /** The step ends before its result is stored. The journal's next `flush` stores it. */
  skipFlush?: boolean;
}

/** The steps of one run of a handler. */
export class Steps {
  private readonly context = this.attempt.context;
  private readonly journal = this.attempt.openJournal();
  /** Names that are saved or under way in this run. A name whose function threw may be used again. */
  private readonly used = new Set<string>();
  /** How often each name has thrown in this run. */
  private readonly throws = new Map<string, number>();
  /** Step errors that will be saved if the handler begins another step, by the names of their entries. */
  private readonly unsaved = new Map<string, { name: string; path: string[]; error: unknown }>();
  /** The errors that every later attempt will get too. */
  private readonly final = new Set<unknown>();
  /** One for the outermost steps, under `root`, and one for the steps inside each step, under its name in JSON. */
  private readonly orders = new Map<string, StepOrder>();
  private handlerEnded = false;

  /** `root` names the saved order of the outermost steps. A recovery has its own, since it skips the handler's other steps. */
  constructor(
    private readonly attempt: Attempt,
    private readonly root: 'handler' | 'recovery',
  ) {}

  step<T>(name: string, fn: () => T | Promise<T>, { values, skipFlush }: StepOptions = {}): Promise<T> {
    const perform = async () => {
      const result = await this.context.transactions.guardStep(name, fn);
      try {
        this.journal.note(name, ...this.encode(name, result, values));
      } catch (error) {
        // It has acted, so it must not run again.
        this.journal.note(name, ['unsaved', (error as Error).message]);
      }
      if (!skipFlush) await this.journal.flush();
    };
    return this.once(name, perform);
  }

  transaction<T>(name: string, fn: (manager: EntityManager) => T | Promise<T>): Promise<T> {
    const { transactions } = this.context;
    return this.once(name, async () => {
      const transaction = transactions.create(this.attempt);
      await transactions.runStep(name, transaction, fn, async (result) =>
        this.journal.commitWith(transaction, name, ...this.encode(name, result)),
      );
    });
  }

  /** The names of the steps around the running code, outermost first. */
  enclosingNames(): string[] {
    const enclosing = currentScope()?.enclosing;
    return enclosing?.steps === this ? enclosing.path : [];
  }

  /** Says whether the error is that of a step and final, so that a retry could only end in the same way. */
  handlerThrew(error: unknown): boolean {
    this.handlerEnded = true;
    return this.final.has(error);
  }

  /** Returns the step's saved result or throws its saved error. If it has neither, `perform` runs it first. */
  private async once<T>(name: string, perform: () => Promise<void>): Promise<T> {
    const { journal } = this;
    if (journal.failure) throw journal.failure;
    this.attempt.assertOpen();
    if (this.used.has(name))
      throw new Error(`The step "${name}" has already run. Each step needs its own name.`);
    this.used.add(name);
    journal.started = true;
    const throws = this.throws.get(name) ?? 0;
    let entryName = failureName(name, throws);
    let failure: { error: unknown } | undefined;
    const path = this.enclosingNames();
    await this.orderIn(path).inOrder(name, async () => {
      try {
        // An earlier run of the handler, which an interceptor timed out and retried, may still be in this step.
        while (journal.running.has(name)) await journal.running.get(name)!.catch(() => undefined);
        if (journal.entries.has(entryName)) return entryName;
        // An error that is saved under the step's own name is that of its first call, so it does not answer a second
        // call.
        const isRetry = throws > 0 && kindOfEntry(journal.entries.get(name)) === 'failure';
        if (isRetry || !journal.isAnswered(name)) await this.call(name, perform, path);
        entryName = name;
      } catch (error) {
        failure = { error };
      }
      return entryName;
    });
    if (journal.failure) throw journal.failure;

    const entry = journal.entries.get(entryName);
    if (!failure && kindOfEntry(entry) === 'result') {
      for (const [key, earlier] of this.unsaved) if (earlier.name === name) this.unsaved.delete(key);
      return this.context.codec.decodeResult(entry) as T;
    }
    const error = failure ? failure.error : errorOfEntry(this.context.codec.values, entry);
    if (kindOfEntry(entry) === 'failure') this.final.add(error);
    else if (failure) this.unsaved.set(entryName, { name, path, error });
    this.used.delete(name);
    this.throws.set(name, throws + 1);
    throw error;
  }

  private orderIn(path: string[]): StepOrder {
    const { journal, orders } = this;
    // Only the innermost step names the order, because a recovery does not run the steps around its own.
    const parent = path.length > 0 ? JSON.stringify(path.at(-1)) : this.root;
    const onMissing = (name: string) => {
      this.context.log.error(
        `${this.attempt.policy.handler} has not asked for the step "${name}", which an earlier attempt got first. It was stopped, since a race could have another winner`,
      );
      journal.failure ??= new IdempotencyError('idempotency_commit_failed');
    };
    if (!orders.has(parent)) orders.set(parent, new StepOrder(journal, parent, onMissing));
    return orders.get(parent)!;
  }

  private call(name: string, perform: () => Promise<void>, path: string[]): Promise<void> {
    // The handler has gone on after these errors. A later attempt must meet them too, or it would take another path.
    for (const [entryName, failed] of this.handlerEnded ? [] : this.unsaved) {
      // Code outside a step sees the errors inside it only as that step's own error.
      if (failed.name === name || failed.path.some((step, depth) => step !== path[depth])) continue;
      this.journal.noteFailure(entryName, failed.error);
      // A recovery, and an instance of version 0.2, look under the step's own name.
      if (!this.journal.isAnswered(failed.name)) this.journal.noteFailure(failed.name, failed.error);
      this.final.add(failed.error);
      this.unsaved.delete(entryName);
    }
    this.orderIn(path).save();
    const enclosing = { steps: this, path: [...path, name] };
    return this.journal.track(name, () => inScope({ enclosing }, perform));
  }

  private encode(
    name: string,
    result: unknown,
    values = this.context.codec.values,
  ): [entry: unknown, frame: Buffer] {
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
