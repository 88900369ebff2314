import { Injectable, type PipeTransform } from '@nestjs/common';
import { ApiError } from '../platform/api/api-error.js';
import {
  Catalog,
  IdentifierError,
  isRecord,
  normalizeIdentifier,
  readFields,
  type Product,
} from '../catalog/index.js';
import { VerificationDto } from './verification.dto.js';
import type { ResolvedRequest } from './verification.js';

const MAX_MESSAGE_LENGTH = 500;

function invalid(message: string): ApiError {
  return new ApiError('invalid_request', message.slice(0, MAX_MESSAGE_LENGTH).toWellFormed());
}

/** All validation is in this pipe, so a refusal leaves the key free and never blocks a replay. */
@Injectable()
export class ResolveRequestPipe implements PipeTransform<unknown, ResolvedRequest> {
  constructor(private readonly catalog: Catalog) {}

  transform(body: unknown): ResolvedRequest {
    const dto = readDto(body);
    const products = this.productsOf(dto.products);
    try {
      const identifier = normalizeIdentifier(products[0]!.identifier, dto.identifier, dto.country);
      return { identifier, products, fresh: dto.fresh ?? false };
    } catch (error) {
      throw error instanceof IdentifierError ? invalid(error.message) : error;
    }
  }

  private productsOf(ids: string[]): Product[] {
    const products: Product[] = [];
    for (const id of ids) {
      const product = this.catalog.get(id);
      if (!product)
        throw invalid(`products has the unknown product ${JSON.stringify(id)}: see GET /v1/products`);
      if (products.includes(product)) throw invalid(`products lists ${id} twice`);
      const [first = product] = products;
      if (first.identifier !== product.identifier) {
        throw invalid(
          `${first.id} checks ${first.identifier} identifiers and ${id} checks ${product.identifier}: send two requests`,
        );
      }
      products.push(product);
    }
    return products;
  }
}

function readDto(body: unknown): VerificationDto {
  if (!isRecord(body)) throw invalid('the body must be a JSON object with "identifier" and "products"');
  try {
    return readFields(VerificationDto, body, '');
  } catch (error) {
    throw invalid((error as Error).message);
  }
}
