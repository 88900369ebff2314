import { Injectable } from '@nestjs/common';
import type { Product } from '../catalog/index.js';
import { ResultCache, type Execution } from '../../index.js';
import { VendorRouter, type Outcome } from '../vendors/index.js';
import type { Finding, ResolvedRequest } from './verification.js';

export interface Check {
  finding: Finding;
  cached: boolean;
  /** No route took it, so nothing was sent. */
  unsent?: true;
}

/** Carries an unsent check out of its step, so that the step is not saved and the key can be freed. */
class Unsent extends Error {
  constructor(readonly check: Check) {
    super('No route took the check');
  }
}

export function failedCheck(details: Finding['details']): Check {
  return {
    finding: { status: 'failed', verdict: null, checked_at: new Date().toISOString(), details },
    cached: false,
  };
}

/** Gets one product's finding from a saved step, the cache or a vendor. */
@Injectable()
export class CheckService {
  constructor(
    private readonly router: VendorRouter,
    private readonly cache: ResultCache,
  ) {}

  lookUp({ identifier, products, fresh }: ResolvedRequest): Promise<(Finding | undefined)[]> {
    return Promise.all(
      products.map(async (product) =>
        fresh || !product.cacheable ? undefined : this.cache.get<Finding>(product.id, identifier),
      ),
    );
  }

  async check(
    execution: Execution,
    product: Product,
    identifier: string,
    hit: Finding | undefined,
  ): Promise<Check> {
    let caching: Promise<void> | undefined;
    const find = async (): Promise<Check> => {
      if (hit) return { finding: hit, cached: true };
      const outcome = await this.router.check(product, identifier, `${execution.id}:${product.id}`);
      if (outcome.status === 'unsent') throw new Unsent({ ...failedCheck(outcome.details), unsent: true });
      const finding = findingOf(outcome);
      if (outcome.status === 'settled' && outcome.cacheTtlMs > 0) {
        caching = this.cache.set(product.id, identifier, finding, outcome.cacheTtlMs);
      }
      return { finding, cached: false };
    };

    // Only an answer that a vendor may charge for is worth a commit of its own. A later attempt asks
    // for the step even on a hit, since the hit may be the very answer that the first attempt paid for.
    const unsaved = this.router.isLocal(product) || (hit && execution.attempt === 1);
    // A saved step names its identifier, so that erasing can find it.
    const findToSave = async () => ({ ...(await find()), identifier });
    try {
      return await (unsaved ? find() : execution.step(product.id, findToSave));
    } catch (error) {
      if (error instanceof Unsent) return error.check;
      throw error;
    } finally {
      await caching;
    }
  }
}

function findingOf(outcome: Exclude<Outcome, { status: 'unsent' }>): Finding {
  const { status, details } = outcome;
  return {
    status,
    verdict: status === 'settled' ? outcome.verdict : null,
    checked_at: new Date().toISOString(),
    details,
  };
}
