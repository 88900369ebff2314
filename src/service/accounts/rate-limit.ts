export const DEFAULT_RATE_LIMIT = 10_000;
export const MAX_RATE_LIMIT = 1_000_000;

const SECOND_NS = 1_000_000_000n;

export interface RateState {
  rateLimit: number;
  rateDebtNs: bigint;
}

/**
 * The stored time is at most a second ahead of whoever wrote it, and `nowNs` is from before the wait for the
 * account's lock. A time further ahead means that the clock stepped back, and is ignored.
 */
function debtOf({ rateDebtNs }: RateState, nowNs: bigint): bigint {
  return rateDebtNs > nowNs && rateDebtNs <= nowNs + 4n * SECOND_NS ? rateDebtNs : nowNs;
}

function costOf({ rateLimit }: RateState): bigint {
  return SECOND_NS / BigInt(rateLimit);
}

/**
 * How many calls may be admitted now. This is the generic cell rate algorithm with a burst of one second's
 * worth, so there is room again within a second.
 */
export function remainingCalls(state: RateState, nowNs: bigint): number {
  return Number((nowNs + SECOND_NS - debtOf(state, nowNs)) / costOf(state));
}

/** A call that was admitted under a higher limit takes what room is left, and none from the seconds to come. */
export function countCall(state: RateState, nowNs: bigint): void {
  const [debt, full] = [debtOf(state, nowNs), nowNs + SECOND_NS];
  const next = debt + costOf(state);
  if (debt < full) state.rateDebtNs = next < full ? next : full;
}
