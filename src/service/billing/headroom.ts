import { LRUCache } from 'lru-cache';
import type { Micros } from './money.js';

/** How long a reading of an account is trusted. */
const FRESH_MS = 250;

/** Several times what all instances together can put through one account's row in that time. */
const MARGIN_CALLS = 20_000n;

/** The part of an account's burst that one instance may have admitted and not yet counted. */
const BURST_SHARE = 1 / 64;

/** Below this, one uncounted call would be a visible part of the limit. */
const LEAST_ROOM = 1000;

export interface Reading {
  available: Micros;
  /** How many calls the rate limit would admit at once. */
  room: number;
}

interface Standing extends Reading {
  readAt: number;
  /** Executions that were waved through and have not been charged yet. */
  waved: Set<string>;
}

/**
 * Which accounts were far from both their limits a moment ago. A call of theirs that waits for nothing
 * needs no hold, which spares it a commit and a turn at the account's lock. Its charge still checks the
 * balance and counts it against the rate limit, so a wrong guess here cannot overdraw an account.
 */
export class Headroom {
  private readonly standings = new LRUCache<number, Standing>({ max: 10_000 });

  /** Call with the account's row locked. */
  note(accountId: number, { available, room }: Reading): void {
    const waved = this.standings.get(accountId)?.waved ?? new Set();
    this.standings.set(accountId, { available, room, waved, readAt: performance.now() });
  }

  /** `dearestCall` is the most that any other call could take from the account meanwhile. */
  wave(accountId: number, executionId: string, dearestCall: Micros): boolean {
    const standing = this.standings.get(accountId);
    const ample =
      standing !== undefined &&
      performance.now() - standing.readAt < FRESH_MS &&
      standing.available >= dearestCall * MARGIN_CALLS &&
      standing.room >= LEAST_ROOM &&
      standing.waved.size < standing.room * BURST_SHARE;
    if (ample) standing.waved.add(executionId);
    return ample;
  }

  isWaved(accountId: number, executionId: string): boolean {
    return this.standings.get(accountId)?.waved.has(executionId) ?? false;
  }

  forget(accountId: number, executionId: string): void {
    this.standings.get(accountId)?.waved.delete(executionId);
  }
}
