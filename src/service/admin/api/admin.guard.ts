import {
  applyDecorators,
  createParamDecorator,
  Injectable,
  UseGuards,
  type CanActivate,
  type ExecutionContext,
} from '@nestjs/common';
import { Reflector } from '@nestjs/core';
import { ApiBearerAuth, ApiTags } from '@nestjs/swagger';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { IdempotentOptions } from '../../../index.js';
import { invalidRequest } from '../../platform/api/api-error.js';
import { requireToken } from '../../platform/api/operator.guard.js';
import { ApiErrors } from '../../platform/openapi/decorators.js';
import { ADMIN_TOKEN_SCHEME } from '../../platform/openapi/document.js';
import { Settings } from '../../platform/settings.js';
import type { Actor } from '../log/operator-log.js';

/** An account's scope is its numeric id, so this cannot collide with one. */
export const ADMIN_SCOPE = 'admin';

/** A refusal is rolled back, so its key is free for the corrected request. */
export const ADMIN_WRITES: IdempotentOptions = {
  transactional: true,
  scope: () => ADMIN_SCOPE,
  releaseOn: [400, 402, 404, 409],
};

/** How long a request scans before it answers with what it has. */
export const SCAN_MS = 5000;

export const RequestActor = createParamDecorator((_data, context): Actor => {
  const { ip, id } = context.getArgByIndex<FastifyRequest>(0);
  return `api from ${ip}, request ${id}`;
});

/** For a controller whose routes check their own query. `AdminGuard` refuses any other's. */
export const ReadsQuery = Reflector.createDecorator<void, true>({ transform: () => true });

@Injectable()
class AdminGuard implements CanActivate {
  constructor(
    private readonly settings: Settings,
    private readonly reflector: Reflector,
  ) {}

  canActivate(context: ExecutionContext): true {
    const request = context.getArgByIndex<FastifyRequest>(0);
    requireToken(request, this.settings.adminToken, 'admin');
    const [name] = Object.keys(request.query as object);
    if (name !== undefined && !this.reflector.get(ReadsQuery, context.getClass()))
      throw invalidRequest(`${JSON.stringify(name)} is not a known parameter: this route takes none`);
    context.getArgByIndex<FastifyReply>(1).header('cache-control', 'no-store');
    return true;
  }
}

/** Guards a controller with `AdminGuard`, and says so in the OpenAPI document. */
export function RequiresAdminToken() {
  return applyDecorators(
    UseGuards(AdminGuard),
    ApiTags('Admin'),
    ApiBearerAuth(ADMIN_TOKEN_SCHEME),
    ApiErrors(
      'invalid_request',
      'unauthorized',
      'not_found',
      'internal_error',
      'idempotency_store_unavailable',
    ),
  );
}
