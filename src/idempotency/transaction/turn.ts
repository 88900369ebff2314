import { atMost } from '../../shared/mysql/deadline.js';

/** A nested transaction may itself be waiting for the work that waits for it, so the wait has an end. */
export const MAX_TURN_MS = 30_000;

export const waitedTooLong = () =>
  new Error(`This work waited ${MAX_TURN_MS} ms for a nested transaction that shares its connection`);

/**
 * Lets nested transactions that were started side by side run one after another. They share a connection,
 * so one's rollback would otherwise take the other's rows with it, and one's locks would not stop the other.
 */
export class Turn {
  private last?: Promise<unknown>;
  private startedAt = 0;

  get isTaken(): boolean {
    return this.last !== undefined;
  }

  /** Resolves when no nested transaction is running or waiting. */
  async wait(): Promise<void> {
    while (this.last) await this.waitFor(this.last);
  }

  /** `work` gets the turn that its own nested transactions share. */
  take<T>(work: (inner: Turn) => Promise<T>): Promise<T> {
    const start = () => {
      this.startedAt = performance.now();
      return work(new Turn());
    };
    const before = this.last;
    const result = before ? this.waitFor(before).then(start) : start();
    const ended = (this.last = Promise.allSettled([before, result]).then(() => {
      if (this.last === ended) this.last = undefined;
    }));
    return result;
  }

  /** A long queue is no fault, so the time counts from the start of the one that is running. */
  private async waitFor(ended: Promise<unknown>): Promise<void> {
    const isOver = ended.then(() => true);
    do {
      if (await atMost(this.startedAt + MAX_TURN_MS - performance.now(), isOver)) return;
    } while (performance.now() < this.startedAt + MAX_TURN_MS);
    throw waitedTooLong();
  }
}
