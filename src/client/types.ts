export interface VerificationRequest {
  /** A phone number, email address, IBAN or VAT number, as it was typed. */
  identifier: string;
  /** Product ids, all for the same kind of identifier. Results come in this order. */
  products: readonly string[];
  /** ISO 3166-1 alpha-2, for national phone numbers and VAT numbers without a prefix. */
  country?: string;
  /** Bypasses the service's cache. */
  fresh?: boolean;
}

export type Verdict = 'valid' | 'invalid' | 'risky';

interface ResultFields {
  product: string;
  /** This result came from the cache. It is billed at the full price. */
  cached: boolean;
  /** A decimal string, as is all money. */
  charged: string;
  checked_at: string;
  details: Record<string, unknown>;
}

export type VerificationResult =
  | (ResultFields & { status: 'settled'; verdict: Verdict })
  | (ResultFields & { status: 'unknown' | 'failed'; verdict: null });

export interface Verification {
  id: string;
  /** This is the stored answer to an earlier attempt: it reached no vendor and moved no money. */
  replayed: boolean;
  /** True for a call with a test key, and absent otherwise. */
  test?: boolean;
  identifier: string;
  charged: string;
  currency: string;
  results: VerificationResult[];
}

export interface Balance {
  available: string;
  held: string;
  currency: string;
  /** Calls per second. */
  rate_limit: number;
  /** How long a new idempotency key replays. It may be a fraction. */
  retention_days: number;
}

export interface Product {
  id: string;
  /** The kind of identifier that it takes. */
  identifier: string;
  price: string;
  description?: string;
  /** The longest that the service caches a result, in seconds. 0 if it caches none. */
  cache_ttl_s: number;
}

export interface Catalogue {
  products: Product[];
  currency: string;
}

/** A `month` such as `2027-01`, or the days `from` and `to`. The default is this month so far. Days are UTC. */
export interface UsageQuery {
  month?: string;
  from?: string;
  to?: string;
}

export interface UsageTotal {
  /** Results that were charged. */
  calls: number;
  cache_hits: number;
  charged: string;
  refunded: string;
  /** Charged less refunded. */
  spend: string;
}

export interface Usage {
  from: string;
  to: string;
  usage: (UsageTotal & { day: string; product: string })[];
  /** The same period by API key. The id is null for the calls whose key was not recorded. */
  keys: (UsageTotal & { api_key_id: string | null; name: string | null; ends_with: string | null })[];
  total: UsageTotal;
  currency: string;
}

/** Filters combine. Without a `month` or days, it covers all time. */
export interface LedgerQuery extends UsageQuery {
  verification_id?: string;
  idempotency_key?: string;
  /** 1 to 1,000. Default: 100, or every entry as CSV. */
  limit?: number;
  /** The `next_cursor` of the page before. */
  cursor?: string;
}

export interface LedgerEntry {
  /** Counts the account's entries from 1, with no gaps. */
  number: number;
  kind: 'top_up' | 'charge' | 'refund' | 'adjustment';
  /** Negative for a charge, and for an adjustment that takes funds back. */
  amount: string;
  balance_after: string;
  product: string | null;
  cached: boolean | null;
  verification_id: string | null;
  idempotency_key: string | null;
  api_key_id: string | null;
  /** Names the payment of a top-up, or an adjustment. */
  reference: string | null;
  /** Why an adjustment was made. */
  reason: string | null;
  created_at: string;
}

export interface LedgerPage {
  /** Newest first. */
  entries: LedgerEntry[];
  /** Null on the last page. */
  next_cursor: string | null;
  currency: string;
}
