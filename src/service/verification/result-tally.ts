import { Injectable } from '@nestjs/common';
import type { ResultDto } from './verification.dto.js';

/** `cached` counts the settled results that came from the cache. */
type ResultCounts = Record<ResultDto['status'] | 'cached', number>;

/** The results that this process has committed, by product. A replay or a refusal adds none. */
@Injectable()
export class ResultTally {
  readonly products = new Map<string, ResultCounts>();

  add(results: readonly ResultDto[]): void {
    for (const { product, status, cached } of results) {
      let counts = this.products.get(product);
      if (!counts) this.products.set(product, (counts = { settled: 0, unknown: 0, failed: 0, cached: 0 }));
      counts[status]++;
      if (cached) counts.cached++;
    }
  }
}
