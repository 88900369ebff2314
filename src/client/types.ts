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
