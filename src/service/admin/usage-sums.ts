import type { UsageSums } from '../billing/usage.js';

/** The driver gives BIGINT columns and their sums as text. */
export function usageSumsOf(row: Record<keyof UsageSums, string>): UsageSums {
  return {
    calls: BigInt(row.calls),
    cacheHits: BigInt(row.cacheHits),
    charged: BigInt(row.charged),
    refunded: BigInt(row.refunded),
  };
}
