import type { Micros } from '../billing/money.js';
import type { IdentifierKind } from './identifier.js';

export const VERDICTS = ['valid', 'invalid', 'risky'] as const;
export type Verdict = (typeof VERDICTS)[number];

/** One way to check a product. Its other fields belong to the vendor that it names. */
export interface Route {
  readonly vendor: string;
}

export interface Product {
  readonly id: string;
  readonly identifier: IdentifierKind;
  readonly price: Micros;
  readonly description?: string;
  /** Tried in order. They hold internal addresses, so callers never see them. */
  readonly routes: readonly Route[];
  /** The next route is tried even after a vendor may have been paid. */
  readonly failOverOnAnyFault: boolean;
  /** False when no verdict is ever cached, so that a look-up would be wasted. */
  readonly cacheable: boolean;
  /** All accounts have one cache, and so can tell what the others have asked. */
  readonly sharedCache: boolean;
  readonly cacheTtlMs: Readonly<Record<Verdict, number>>;
  /** Caps the lifetime of an answer that is likely to change soon, such as a full mailbox. */
  readonly shortCacheTtlMs: number;
}

export class Catalog {
  private readonly byId: ReadonlyMap<string, Product>;

  constructor(readonly products: readonly Product[]) {
    this.byId = new Map(products.map((product) => [product.id, product]));
  }

  get(id: string): Product | undefined {
    return this.byId.get(id);
  }
}
