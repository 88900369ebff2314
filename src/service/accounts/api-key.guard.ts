import {
  applyDecorators,
  createParamDecorator,
  Injectable,
  UseGuards,
  type CanActivate,
  type ExecutionContext,
} from '@nestjs/common';
import { ApiBearerAuth } from '@nestjs/swagger';
import type { FastifyRequest } from 'fastify';
import { ApiError } from '../platform/api/api-error.js';
import { bearerOf } from '../platform/api/bearer.js';
import { ApiErrors } from '../platform/openapi/decorators.js';
import { API_KEY_SCHEME } from '../platform/openapi/document.js';
import { API_KEY_PATTERN } from './api-key.js';
import { Authenticator, type Principal } from './authenticator.js';

export type AuthenticatedRequest = FastifyRequest & { accountId: number };

/** The account that `ApiKeyGuard` found. */
export const AccountId = createParamDecorator(
  (_data, context) => context.getArgByIndex<AuthenticatedRequest>(0).accountId,
);

@Injectable()
class ApiKeyGuard implements CanActivate {
  constructor(private readonly authenticator: Authenticator) {}

  canActivate(context: ExecutionContext): boolean | Promise<boolean> {
    const request = context.getArgByIndex<AuthenticatedRequest>(0);
    const key = bearerOf(request);
    if (key === undefined)
      throw new ApiError('unauthorized', 'Send your API key as "Authorization: Bearer oo_...".');
    const principal = API_KEY_PATTERN.test(key) ? this.authenticator.authenticate(key) : undefined;
    return principal instanceof Promise
      ? principal.then((found) => admit(request, found))
      : admit(request, principal);
  }
}

/** Guards a controller with `ApiKeyGuard`, and says so in the OpenAPI document. */
export function RequiresApiKey() {
  return applyDecorators(
    UseGuards(ApiKeyGuard),
    ApiBearerAuth(API_KEY_SCHEME),
    ApiErrors('unauthorized', 'account_suspended', 'internal_error', 'idempotency_store_unavailable'),
  );
}

function admit(request: AuthenticatedRequest, principal: Principal | undefined): true {
  if (!principal) throw new ApiError('unauthorized', 'The API key is not known, or has been revoked.');
  if (principal.suspended) throw new ApiError('account_suspended', 'This account is suspended.');
  request.accountId = principal.accountId;
  return true;
}
