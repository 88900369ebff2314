import { timingSafeEqual } from 'node:crypto';
import { Inject, Injectable, type CanActivate, type ExecutionContext } from '@nestjs/common';
import type { FastifyRequest } from 'fastify';
import { sha256 } from '../../../shared/encryption/sha256.js';
import { ApiError } from './api-error.js';
import { bearerOf } from './bearer.js';

/** The setting of that name, or null. It can be injected in any module. */
export const OPERATOR_TOKEN = Symbol('OPERATOR_TOKEN');

/** Digests have one length, so comparing them gives away neither the token nor its length. */

/** Admits the operator only. With no token set, its routes look as if they did not exist. */
@Injectable()
export class OperatorGuard implements CanActivate {
  constructor(@Inject(OPERATOR_TOKEN) private readonly token: string | null) {}

  canActivate(context: ExecutionContext): true {
    if (!this.token) throw new ApiError('not_found', 'There is no such route.');
    const given = bearerOf(context.getArgByIndex<FastifyRequest>(0)) ?? '';
    if (!timingSafeEqual(sha256(given), sha256(this.token))) {
      throw new ApiError('unauthorized', 'Send the operator token as "Authorization: Bearer ...".');
    }
    return true;
  }
}
