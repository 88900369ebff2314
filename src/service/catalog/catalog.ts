import type { Product } from '../vendors/load-catalog.js';

export const VERDICTS = ['valid', 'invalid', 'risky'] as const;
export type Verdict = (typeof VERDICTS)[number];

export class Catalog {
  private readonly byId: ReadonlyMap<string, Product>;

  constructor(readonly products: readonly Product[]) {
    this.byId = new Map(products.map((product) => [product.id, product]));
  }

  get(id: string): Product | undefined {
    return this.byId.get(id);
  }
}
