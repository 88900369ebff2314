import { atMost } from '../../../shared/mysql/deadline.js';

/** A nested transaction may itself be waiting for the work that waits for it, so the wait has an end. */
export const MAX_TURN_WAIT_MS = 10_000;

/**
 * Lets nested transactions that were started side by side run one after another. They share a connection,
 * so one's rollback would otherwise take the other's rows with it.
 */
export class Turn {
  private last?: Promise<unknown>;

  get isTaken(): boolean {
    return this.last !== undefined;
  }

  /** Resolves when no nested transaction is running or waiting. */
  async wait(): Promise<void> {
    const until = performance.now() + MAX_TURN_WAIT_MS;
    while (this.last && performance.now() < until) await atMost(until - performance.now(), this.last);
  }

  /** `work` gets the turn that its own nested transactions share. */
  take<T>(work: (inner: Turn) => Promise<T>): Promise<T> {
    const start = () => work(new Turn());
    const result = this.last ? atMost(MAX_TURN_WAIT_MS, this.last).then(start) : start();
    const end = () => {
      if (this.last === ended) this.last = undefined;
    };
    const ended = (this.last = result.then(end, end));
    return result;
  }
}
