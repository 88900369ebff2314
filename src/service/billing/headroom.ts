import { LRUCache } from 'lru-cache';
import type { Micros } from './money.js';

/** How long a reading of an account is trusted. */
const MAX_AGE_MS = 250;

/** The balance must cover this many calls: several times what all instances can charge to one account in that time. */
const MARGIN_CALLS = 20_000n;

/** The part of an account's burst that one instance may have admitted and not yet counted. */
const BURST_SHARE = 1 / 64;

/** Below this, one uncounted call would be a visible part of the limit. */
const MIN_REMAINING_CALLS = 1000;

export interface Reading {
  available: Micros;
  /** How many calls the rate limit would admit at once. */
  remainingCalls: number;
}

interface AccountState extends Reading {
  readAt: number;
  /** Executions that skipped their hold and have not been charged yet. */
  withoutHold: Set<string>;
}

/**
 * Tracks which accounts were far from both their balance and their rate limit a moment ago. Their calls that
 * wait for no vendor skip the hold, which saves a commit and a wait for the account's lock. The charge still
 * checks the balance and counts against the rate limit, so a wrong guess here cannot overdraw an account.
 */
export class Headroom {
  private readonly accounts = new LRUCache<number, AccountState>({ max: 10_000 });

  /** Call with the account's row locked. */
  record(accountId: number, { available, remainingCalls }: Reading): void {
    const withoutHold = this.accounts.get(accountId)?.withoutHold ?? new Set();
    this.accounts.set(accountId, { available, remainingCalls, withoutHold, readAt: performance.now() });
  }

  /** `maxCallCost` is the most that any other call could take from the account meanwhile. */
  trySkipHold(accountId: number, executionId: string, maxCallCost: Micros): boolean {
    const account = this.accounts.get(accountId);
    const canSkip =
      account !== undefined &&
      performance.now() - account.readAt < MAX_AGE_MS &&
      account.available >= maxCallCost * MARGIN_CALLS &&
      account.remainingCalls >= MIN_REMAINING_CALLS &&
      account.withoutHold.size < account.remainingCalls * BURST_SHARE;
    if (canSkip) account.withoutHold.add(executionId);
    return canSkip;
  }

  skippedHold(accountId: number, executionId: string): boolean {
    return this.accounts.get(accountId)?.withoutHold.has(executionId) ?? false;
  }

  forget(accountId: number, executionId: string): void {
    this.accounts.get(accountId)?.withoutHold.delete(executionId);
  }
}
