import { timingSafeEqual } from 'node:crypto';
import { Injectable, type CanActivate, type ExecutionContext } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { sha256 } from '../../../shared/encryption/sha256.js';
import { Settings } from '../settings.js';
import { ApiError } from './api-error.js';
import { bearerOf } from './bearer.js';

/**
 * Admits a request that bears `token`, and keeps its answer out of caches.
 * With no token set, the route looks as if it did not exist.
 */
export function requireToken(context: ExecutionContext, token: string | undefined, whose: string): void {
  const [request, reply] = context.getArgs<[FastifyRequest, FastifyReply]>();
  if (!token) throw new ApiError('not_found', 'There is no such route.');
  // Digests have one length, so comparing them gives away neither the token nor its length.
  if (!timingSafeEqual(sha256(bearerOf(request) ?? ''), sha256(token))) {
    throw new ApiError('unauthorized', `Send the ${whose} token as "Authorization: Bearer ...".`);
  }
  reply.header('cache-control', 'no-store');
}

@Injectable()
export class OperatorGuard implements CanActivate {
  constructor(private readonly settings: Settings) {}

  canActivate(context: ExecutionContext): true {
    requireToken(context, this.settings.operatorToken, 'operator');
    return true;
  }
}
