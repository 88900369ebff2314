import { setTimeout as sleep } from 'node:timers/promises';
import { DAY_MS } from '../../src/shared/time.js';

/** Longer than any spec that reads daily sums takes, and short enough to fit in a hook's time limit. */
const MARGIN_MS = 40_000;

/** Just before midnight UTC, waits for it to pass, so that a spec's calls and reports fall on one day and month. */
export async function avoidMidnight(): Promise<void> {
  const leftMs = DAY_MS - (Date.now() % DAY_MS);
  if (leftMs < MARGIN_MS) await sleep(leftMs + 100);
}
