import { timingSafeEqual } from 'node:crypto';
import { Injectable, type CanActivate, type ExecutionContext } from '@nestjs/common';
import type { FastifyRequest } from 'fastify';
import { sha256 } from '../../../shared/encryption/sha256.js';
import { Settings } from '../settings.js';
import { ApiError } from './api-error.js';
import { bearerOf } from './bearer.js';

/** Admits the operator only. With no token set, its routes look as if they did not exist. */
@Injectable()
export class OperatorGuard implements CanActivate {
  constructor(private readonly settings: Settings) {}

  canActivate(context: ExecutionContext): true {
    const token = this.settings.operatorToken;
    if (!token) throw new ApiError('not_found', 'There is no such route.');
    const given = bearerOf(context.getArgByIndex<FastifyRequest>(0)) ?? '';
    // Digests have one length, so comparing them gives away neither the token nor its length.
    if (!timingSafeEqual(sha256(given), sha256(token))) {
      throw new ApiError('unauthorized', 'Send the operator token as "Authorization: Bearer ...".');
    }
    return true;
  }
}
