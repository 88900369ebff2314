import type { OrderEntry } from '../codec/step-entry.js';
import type { StepJournal } from './step-journal.js';

/** How long a step waits for the handler to call another step, which an earlier attempt saw end first. */
const MAX_WAIT_MS = 5000;

/**
 * Resolves steps in the order in which an earlier attempt saw them end, so that `Promise.race` has the same winner on
 * every attempt. The steps inside another step have an order of their own, since they are not called once that step is
 * saved.
 */
export class StepOrder {
  private readonly earlier = this.journal.ordersIn(this.parent);
  /** The names of the entries whose order is saved, in that order. */
  private readonly saved = new Set(this.earlier.flatMap((entry) => entry[1]));
  /** The part of `saved` that this run has not resolved yet. */
  private readonly expected = new Set(this.saved);
  /** The entries of steps that ran alone. They wait for no other, since the handler may need them to reach its race. */
  private readonly alone = new Set(this.earlier.flatMap((entry) => entry[4]));
  /** The steps that have run beside another, and so may be in a race. Without one of these, no order is saved. */
  private readonly overlapped = new Set(this.earlier.flatMap((entry) => entry[3]));
  /** What the next `save` adds to the journal. */
  private readonly unsaved = { ended: [] as string[], overlapped: [] as string[], alone: [] as string[] };
  private readonly underWay = new Set<string>();
  /** The steps that have their result and are waiting to be resolved, by the names of their entries. */
  private readonly ready = new Map<string, { end: () => void; step: string }>();
  private isScheduled = false;
  private timer?: NodeJS.Timeout;

  /** `onMissing` must fail the attempt. It gets the entry of a step that may have won a race, but was not called. */
  constructor(
    private readonly journal: StepJournal,
    private readonly parent: string,
    private readonly onMissing: (name: string) => void,
  ) {}

  /** Resolves when the step may end. `work` gives the name of its entry, and does not reject. */
  async inOrder(step: string, work: () => Promise<string>): Promise<void> {
    const { underWay, overlapped, unsaved } = this;
    const [oldest] = underWay;
    for (const each of oldest === undefined ? [] : [oldest, step]) {
      if (!overlapped.has(each)) unsaved.overlapped.push(each);
      overlapped.add(each);
    }
    underWay.add(step);
    const name = await work();
    const ranAlone = this.alone.has(name);
    if (!ranAlone && (underWay.size > 1 || this.expected.size > 0 || this.isScheduled))
      await new Promise<void>((end) => {
        this.ready.set(name, { end, step });
        this.schedule();
      });
    underWay.delete(step);
    if (!ranAlone) (overlapped.has(step) ? unsaved.ended : unsaved.alone).push(name);
  }

  /** Adds the order so far to the journal. Call it before a step runs, since that step may depend on who won a race. */
  save(): void {
    const { journal, saved, unsaved } = this;
    const names = unsaved.ended.splice(0).filter((name) => journal.entries.has(name) && !saved.has(name));
    if (names.length === 0) return;
    for (const name of names) saved.add(name);
    const entry: OrderEntry = [
      'order',
      names,
      this.parent,
      unsaved.overlapped.splice(0),
      unsaved.alone.splice(0),
    ];
    journal.note(`order at ${journal.entries.size}`, entry);
  }

  /** One step ends in each iteration of the event loop, so that the handler has reacted to it before the next does. */
  private schedule(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    setImmediate(() => {
      this.isScheduled = false;
      this.endNext();
    });
  }

  private endNext(): void {
    const { ready, expected } = this;
    if (ready.size === 0) return;
    const firstSaved = () =>
      [...this.journal.entries.keys(), ...ready.keys()].find((name) => ready.has(name))!;
    const [name = firstSaved()] = expected;
    const next = ready.get(name);
    if (!next) {
      this.timer ??= setTimeout(() => this.stopWaiting(name), MAX_WAIT_MS);
      return;
    }
    clearTimeout(this.timer);
    this.timer = undefined;
    expected.delete(name);
    ready.delete(name);
    next.end();
    this.schedule();
  }

  /** A step that ran alone was in no race, so it may go on without the steps that the handler has left out. */
  private stopWaiting(missing: string): void {
    if ([...this.ready.values()].some(({ step }) => this.overlapped.has(step))) this.onMissing(missing);
    for (const name of this.expected) {
      if (this.ready.has(name)) break;
      this.expected.delete(name);
    }
    this.endNext();
  }
}
