import { setTimeout as sleep } from 'node:timers/promises';
import type { PendingWork } from './pending-work.js';

/** Marks a call that nobody can send again. It waits where another would be refused, and runs during a shutdown. */
export interface LastChance {
  /** Tells its source to send no more. */
  stopIntake?: () => Promise<unknown>;
}

const POLL_MS = 5;

/** Such calls wait here, in order, while the process is full. A shutdown waits for them all. */
export class LastChanceQueue {
  private last = Promise.resolve();

  constructor(
    private readonly pending: PendingWork,
    private readonly isFull: () => boolean,
  ) {}

  inTurn<T>({ stopIntake }: LastChance, begin: () => Promise<T>): Promise<T> {
    if (stopIntake) this.pending.atStop(stopIntake);
    this.last = this.last.then(async () => {
      while (this.isFull()) await sleep(POLL_MS);
    });
    return this.pending.during(() => this.last.then(begin));
  }
}
