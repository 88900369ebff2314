import { Injectable } from '@nestjs/common';
import type { Verification } from './verification.js';

export interface ResultCounts {
  settled: number;
  unknown: number;
  failed: number;
  /** The settled results that came from the cache. */
  cached: number;
}

/** The results that this process has produced, by product. A replay produces none. */
@Injectable()
export class ResultTally {
  readonly products = new Map<string, ResultCounts>();

  readonly add = (verification: Verification): Verification => {
    for (const { product, status, cached } of verification.results) {
      let counts = this.products.get(product);
      if (!counts) this.products.set(product, (counts = { settled: 0, unknown: 0, failed: 0, cached: 0 }));
      counts[status]++;
      if (cached) counts.cached++;
    }
    return verification;
  };
}
