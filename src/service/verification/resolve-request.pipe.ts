import { Injectable, type PipeTransform } from '@nestjs/common';
import { invalidRequest } from '../platform/api/api-error.js';
import { Catalog, IdentifierError, normalizeIdentifier, type Product } from '../catalog/index.js';
import type { VerificationRequestDto } from './verification.dto.js';
import type { ResolvedRequest } from './verification.js';

/** Checks a request against the catalogue. It is a pipe, so a refusal leaves the key free and never blocks a replay. */
@Injectable()
export class ResolveRequestPipe implements PipeTransform<VerificationRequestDto, ResolvedRequest> {
  constructor(private readonly catalog: Catalog) {}

  transform(dto: VerificationRequestDto): ResolvedRequest {
    const products = this.productsOf(dto.products);
    try {
      const identifier = normalizeIdentifier(products[0]!.identifier, dto.identifier, dto.country);
      return { identifier, products, fresh: dto.fresh ?? false };
    } catch (error) {
      throw error instanceof IdentifierError ? invalidRequest(error.message) : error;
    }
  }

  private productsOf(ids: string[]): Product[] {
    const products: Product[] = [];
    for (const id of ids) {
      const product = this.catalog.get(id);
      if (!product)
        throw invalidRequest(`products has the unknown product ${JSON.stringify(id)}: see GET /v1/products`);
      if (products.includes(product)) throw invalidRequest(`products lists ${id} twice`);
      const [first = product] = products;
      if (first.identifier !== product.identifier) {
        throw invalidRequest(
          `${first.id} checks ${first.identifier} identifiers and ${id} checks ${product.identifier}: send two requests`,
        );
      }
      products.push(product);
    }
    return products;
  }
}
