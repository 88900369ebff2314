import { createParamDecorator } from '@nestjs/common';
import type { FastifyRequest } from 'fastify';
import { parseMoney } from '../billing/money.js';
import { invalidRequest } from '../platform/api/api-error.js';

/** The `Max-Charge` header in micros. A replay never reads it, because Nest resolves parameters after interceptors. */
export const MaxCharge = createParamDecorator((_data, context) => {
  const header = context.getArgByIndex<FastifyRequest>(0).headers['max-charge'];
  try {
    return header === undefined ? undefined : parseMoney(String(header));
  } catch (error) {
    throw invalidRequest(`Max-Charge: ${(error as Error).message}`);
  }
});
