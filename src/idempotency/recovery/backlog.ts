import { setTimeout as sleep } from 'node:timers/promises';
import { atMost } from '../../shared/mysql/deadline.js';
import { Slots } from '../../shared/slots.js';
import { POLL_MS, STALL_MS } from '../durations.js';

const MAX_CLAIMED = 100;

/** Calls are claimed ahead only as far as they are expected to start within this time. */
const AHEAD_MS = 100;

/** How long a recovery that has ended waits for others, to share a commit with. */
const GATHER_MS = 20;

/** `Slots` has a queue for each account. A backlog needs only one. */
const QUEUE = 0;

/**
 * Paces the saved calls that a poll finds. They get half of the app's connections at most, and live requests keep the
 * rest. Quick calls are claimed ahead of their slot, so that their claims share statements and commits.
 */
export class Backlog {
  private readonly maxSlots = Math.max(1, Math.min(this.poolSize, MAX_CLAIMED) >> 1);
  private readonly slots = new Slots(this.maxSlots, MAX_CLAIMED);
  private readonly claimed = new Set<Promise<unknown>>();
  /** A moving average of the time that a call keeps its slot. */
  private usualMs = AHEAD_MS;
  private gathering?: Promise<unknown>;

  constructor(private readonly poolSize: number) {}

  /** Resolves when the next call may be claimed. One that `runsAlone` waits for all the others to end. */
  async whenReady(runsAlone: boolean): Promise<void> {
    const { claimed, maxSlots } = this;
    const most = runsAlone ? 1 : Math.min(maxSlots * Math.max(1, AHEAD_MS / this.usualMs), MAX_CLAIMED);
    if (claimed.size < most) return;
    // Waiting until there is room for several lets those be claimed in one batch.
    while (claimed.size >= Math.min(most, (most + maxSlots) / 2)) await Promise.race(claimed);
  }

  /** Counts a call as claimed until `ended` resolves. */
  add(ended: Promise<unknown>): Promise<unknown> {
    const counted: Promise<unknown> = atMost(STALL_MS, ended).then(() => this.claimed.delete(counted));
    this.claimed.add(counted);
    return counted;
  }

  /** Runs a claimed call in a slot. If none is free within `POLL_MS`, the call is left for a later poll. */
  async run<T>(call: () => Promise<T>): Promise<T | 'not tried'> {
    let running: Promise<T> | undefined;
    await this.slots.run(QUEUE, POLL_MS, async () => {
      const start = performance.now();
      // A call that takes longer gives up its slot, so that calls which hang cannot stop the rest.
      await atMost(STALL_MS, Promise.allSettled([(running = call())]));
      this.usualMs += (performance.now() - start - this.usualMs) / 8;
    });
    // The calls have become slow, so no more are claimed ahead.
    if (!running) this.usualMs = AHEAD_MS;
    return running ?? 'not tried';
  }

  /** While calls are queued, those that have ended wait for each other, so that their last writes share a commit. */
  async gather(): Promise<void> {
    if (this.slots.queued > 0) this.gathering ??= sleep(GATHER_MS).then(() => (this.gathering = undefined));
    await this.gathering;
  }
}
