import { kindOfEntry } from '../codec/step-entry.js';
import type { StepJournal } from './step-journal.js';

/** How long a step waits for one that ended before it in an earlier attempt, and that the handler has not asked for. */
const MAX_WAIT_MS = 5000;

/** A recoverable call is a step that has steps inside it. */
export type StepKind = 'step' | 'recoverable';

/**
 * Ends the steps of a run in the order in which they ended before, so that `Promise.race` has the same winner on every
 * attempt. Steps are known by the names of their entries.
 */
export class StepOrder {
  /** The order on which an earlier run has acted. */
  private readonly saved: Set<string>;
  private readonly expected: Set<string>;
  private readonly ended: string[] = [];
  private readonly ready = new Map<string, { end: () => void; kind: StepKind }>();
  private readonly underWay = { step: 0, recoverable: 0 };
  private hasOverlap = false;
  private isScheduled = false;
  private timer?: NodeJS.Timeout;

  constructor(private readonly journal: StepJournal) {
    const orders = [...journal.entries.values()].filter((entry) => kindOfEntry(entry) === 'order');
    this.saved = new Set(orders.flatMap((entry) => (entry as [string, string[]])[1]));
    this.expected = new Set(this.saved);
  }

  /** Resolves when the step may end. `work` gives the name of its entry, and does not reject. */
  async inOrder(work: () => Promise<string>, kind: StepKind): Promise<void> {
    const { underWay } = this;
    underWay[kind]++;
    const name = await work();
    if (underWay.step + underWay.recoverable > 1 || this.expected.size > 0 || this.isScheduled)
      await new Promise<void>((end) => {
        this.ready.set(name, { end, kind });
        this.schedule();
      });
    this.hasOverlap ||= underWay[kind] > 1;
    underWay[kind]--;
    this.ended.push(name);
  }

  /** Call before a step acts. Steps that ran one after another need no record of their order. */
  save(): void {
    const { journal, saved } = this;
    if (!this.hasOverlap) return;
    this.hasOverlap = false;
    const names = this.ended.splice(0).filter((name) => journal.entries.has(name) && !saved.has(name));
    for (const name of names) saved.add(name);
    if (names.length > 0) journal.note(`order at ${journal.entries.size}`, ['order', names]);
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
      // The steps inside a recoverable call whose result is saved are not asked for again.
      if ([...ready.values()].some(({ kind }) => kind === 'recoverable')) this.skipMissing();
      else this.timer ??= setTimeout(() => this.skipMissing(), MAX_WAIT_MS);
      return;
    }
    clearTimeout(this.timer);
    this.timer = undefined;
    expected.delete(name);
    ready.delete(name);
    next.end();
    this.schedule();
  }

  /** The handler has changed, or the missing steps are inside one whose result is saved. */
  private skipMissing(): void {
    for (const name of this.expected) {
      if (this.ready.has(name)) break;
      this.expected.delete(name);
    }
    this.endNext();
  }
}
