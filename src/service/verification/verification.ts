import type { Micros } from '../billing/money.js';
import type { Product } from '../catalog/index.js';
import type { ResultDto, VerificationDto } from './verification.dto.js';

/** A valid request, with its products looked up in the catalogue. */
export interface ResolvedRequest {
  /** Normalised. */
  identifier: string;
  products: Product[];
  fresh: boolean;
  /** The most that the call can cost. */
  cost: Micros;
}

/** What is known of one identifier for one product. It is what the cache and saved steps hold. */
export type Finding = Omit<ResultDto, 'product' | 'cached' | 'charged'> & {
  /** Who answered, or was asked last. Only operators see it. */
  vendor?: string;
};

/** The response before the library adds `replayed`. */
export type Verification = Omit<VerificationDto, 'replayed'>;
