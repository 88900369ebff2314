import {
  applyDecorators,
  createParamDecorator,
  Injectable,
  UseGuards,
  UsePipes,
  type CanActivate,
  type ExecutionContext,
} from '@nestjs/common';
import { Reflector } from '@nestjs/core';
import { ApiBearerAuth, ApiOperation, ApiTags } from '@nestjs/swagger';
import type { FastifyRequest } from 'fastify';
import { Idempotent, type IdempotentOptions } from '../../../index.js';
import { invalidRequest } from '../../platform/api/api-error.js';
import { requireToken } from '../../platform/api/operator.guard.js';
import { DTO_PIPE } from '../../platform/api/validation.pipe.js';
import { ApiErrors, ApiWriteErrors, type ErrorCode } from '../../platform/openapi/decorators.js';
import { ADMIN_TOKEN_SCHEME } from '../../platform/openapi/document.js';
import { Settings } from '../../platform/settings.js';
import type { Actor } from '../log/operator-log.js';

/** An account's scope is its numeric id, so this cannot collide with one. */
export const ADMIN_SCOPE = 'admin';

/** A refusal is rolled back, so its key is free for the corrected request. */
const ADMIN_WRITES: IdempotentOptions = {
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

/**
 * Marks a controller whose routes validate their own query parameters. On any other, `AdminGuard` refuses every query
 * parameter.
 */
export const ReadsQuery = Reflector.createDecorator<void, true>({ transform: () => true });

@Injectable()
class AdminGuard implements CanActivate {
  constructor(
    private readonly settings: Settings,
    private readonly reflector: Reflector,
  ) {}

  canActivate(context: ExecutionContext): true {
    requireToken(context, this.settings.adminToken, 'admin');
    const [name] = Object.keys(context.getArgByIndex<FastifyRequest>(0).query as object);
    if (name !== undefined && !this.reflector.get(ReadsQuery, context.getClass()))
      throw invalidRequest(`${JSON.stringify(name)} is not a known parameter: this route takes none`);
    return true;
  }
}

/** Guards a controller with `AdminGuard`, checks its bodies and queries, and says so in the OpenAPI document. */
export function RequiresAdminToken() {
  return applyDecorators(
    UseGuards(AdminGuard),
    UsePipes(DTO_PIPE),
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

/** A route that changes something, exactly once for each key. `errors` are those that other writes do not have. */
export function AdminWrite(summary: string, ...errors: ErrorCode[]) {
  return applyDecorators(ApiWriteErrors(...errors), ApiOperation({ summary }), Idempotent(ADMIN_WRITES));
}
