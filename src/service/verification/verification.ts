import type { Product, Verdict } from '../catalog/index.js';

/** A valid request, with its products looked up in the catalogue. */
export interface ResolvedRequest {
  /** Normalised. */
  identifier: string;
  products: Product[];
  fresh: boolean;
}

/** What is known of one identifier for one product. It is what the cache and saved steps hold. */
export interface Finding {
  status: 'settled' | 'unknown' | 'failed';
  verdict: Verdict | null;
  checked_at: string;
  details: Record<string, unknown>;
}

export interface VerificationResult extends Finding {
  product: string;
  cached: boolean;
  charged: string;
}

/** The response, to which the library adds `replayed`. */
export interface Verification {
  id: string;
  identifier: string;
  charged: string;
  currency: string;
  results: VerificationResult[];
}
