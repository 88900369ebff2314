export const DEFAULT_RATE_LIMIT = 10_000;
export const MAX_RATE_LIMIT = 1_000_000;

const SECOND_NS = 1_000_000_000n;

export interface RateState {
  rateLimit: number;
  rateDebtNs: bigint;
}

/** The stored time is at most a second ahead. One far ahead means that the clock stepped back, and is ignored. */
function debtOf({ rateDebtNs }: RateState, nowNs: bigint): bigint {
  return rateDebtNs > nowNs && rateDebtNs <= nowNs + 60n * SECOND_NS ? rateDebtNs : nowNs;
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

export function countCall(state: RateState, nowNs: bigint): void {
  state.rateDebtNs = debtOf(state, nowNs) + costOf(state);
}
