import { createParamDecorator, Injectable, type PipeTransform } from '@nestjs/common';
import type { FastifyRequest } from 'fastify';
import { Currency } from '../billing/currency.js';
import { formatMoney, parseMoney, sumMoney, type Micros } from '../billing/money.js';
import { Catalog, type Product } from '../catalog/index.js';
import { ApiError, invalidRequest, parsed } from '../platform/api/api-error.js';
import { DtoPipe } from '../platform/api/validation.pipe.js';
import { readIdentifier } from './identifier-forms.js';
import { VerificationRequestDto } from './verification.dto.js';

/** A valid request, with its products looked up in the catalogue. */
export interface ResolvedRequest {
  /** Normalised. */
  identifier: string;
  products: Product[];
  fresh: boolean;
  /** The most that the call can cost. */
  cost: Micros;
}

/** Like `@Req()`, but it takes pipes. */
export const PipedRequest = createParamDecorator((_data, context) => context.getArgByIndex(0));

/**
 * Checks a request against the catalogue and its `Max-Charge`. It is a pipe, so a refusal leaves a new key free and
 * never blocks a replay. A resumed call keeps its saved steps, so a retry with a higher limit asks no vendor again.
 */
@Injectable()
export class ResolveRequestPipe implements PipeTransform {
  private readonly bodyPipe = new DtoPipe(VerificationRequestDto);

  constructor(
    private readonly catalog: Catalog,
    private readonly currency: Currency,
  ) {}

  transform({ body, headers }: FastifyRequest): ResolvedRequest {
    const dto = this.bodyPipe.transform(body, { type: 'body' }) as VerificationRequestDto;
    const products = this.productsOf(dto.products);
    const identifier = readIdentifier(products[0]!.identifier, dto.identifier, dto.country);
    const cost = sumMoney(products.map(({ price }) => price));
    if (headers['max-charge'] !== undefined) this.requireWithin(String(headers['max-charge']), cost);
    return { identifier, products, fresh: dto.fresh ?? false, cost };
  }

  private requireWithin(maxCharge: string, cost: Micros): void {
    const limit = parsed('Max-Charge', parseMoney, maxCharge);
    if (cost <= limit) return;
    const message = `This call can cost ${formatMoney(cost)} ${this.currency.code}, and its Max-Charge is ${formatMoney(limit)}. Nothing was charged.`;
    throw new ApiError('price_above_limit', message);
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
