import { Injectable } from '@nestjs/common';
import type { Product } from '../catalog/index.js';
import { ResultCache } from '../../index.js';
import type { Finding } from './verification.js';

interface Entry extends Finding {
  /** The account that asked the vendor. */
  askedBy?: number;
  /** The answer is likely to change soon. */
  short?: true;
}

/** A vendor's receipt is evidence that one account asked, so no other account gets it. */
export function withoutReceipt(finding: Finding): Finding {
  const { consultation_number: _receipt, ...details } = finding.details;
  return { ...finding, details };
}

/** No product's id has a space, so an account's entries never meet the shared ones. */
function nameOf(product: Product, accountId: number): string {
  return product.sharedCache ? product.id : `${product.id} ${accountId}`;
}

/** Settled findings, for each account apart unless their product has `shared_cache`. */
@Injectable()
export class FindingCache {
  constructor(private readonly cache: ResultCache) {}

  async get(accountId: number, product: Product, identifier: string): Promise<Finding | undefined> {
    const entry = await this.cache.get<Entry>(nameOf(product, accountId), identifier);
    if (!entry?.verdict) return undefined;
    const { askedBy, short, ...finding } = entry;
    // The product's lifetimes may have been lowered since the entry was written.
    const ttlMs = Math.min(product.cacheTtlMs[entry.verdict], short ? product.shortCacheTtlMs : Infinity);
    if (Math.max(0, Date.now() - Date.parse(finding.checked_at)) >= ttlMs) return undefined;
    return askedBy === accountId ? finding : withoutReceipt(finding);
  }

  set(
    askedBy: number,
    product: Product,
    identifier: string,
    finding: Finding,
    { cacheTtlMs, short }: { cacheTtlMs: number; short?: true },
  ): Promise<void> {
    const entry: Entry = { ...finding, askedBy, short };
    return this.cache.set(nameOf(product, askedBy), identifier, entry, cacheTtlMs);
  }
}
