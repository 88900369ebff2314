import {
  applyDecorators,
  createParamDecorator,
  Injectable,
  UseGuards,
  type CanActivate,
  type ExecutionContext,
} from '@nestjs/common';
import { ApiBearerAuth } from '@nestjs/swagger';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { ApiError } from '../platform/api/api-error.js';
import { bearerOf } from '../platform/api/bearer.js';
import { ApiErrors } from '../platform/openapi/decorators.js';
import { API_KEY_SCHEME } from '../platform/openapi/document.js';
import { API_KEY_PATTERN } from './api-key.js';
import { Authenticator, type Caller } from './authenticator.js';

export type AuthenticatedRequest = FastifyRequest & { caller: Caller };

/** The `Caller` that `ApiKeyGuard` found. */
export const CurrentCaller = createParamDecorator(
  (_data, context) => context.getArgByIndex<AuthenticatedRequest>(0).caller,
);

@Injectable()
class ApiKeyGuard implements CanActivate {
  constructor(private readonly authenticator: Authenticator) {}

  canActivate(context: ExecutionContext): boolean | Promise<boolean> {
    const key = bearerOf(context.getArgByIndex(0));
    if (key === undefined)
      throw new ApiError('unauthorized', 'Send your API key as "Authorization: Bearer oo_...".');
    const caller = API_KEY_PATTERN.test(key) ? this.authenticator.authenticate(key) : undefined;
    return caller instanceof Promise ? caller.then((found) => admit(context, found)) : admit(context, caller);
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

function admit(context: ExecutionContext, caller: Caller | undefined): true {
  if (!caller) throw new ApiError('unauthorized', 'The API key is not known, or has been revoked.');
  if (caller.suspended) throw new ApiError('account_suspended', 'This account is suspended.');
  context.getArgByIndex<AuthenticatedRequest>(0).caller = caller;
  if (caller.isTest) context.getArgByIndex<FastifyReply>(1).raw.setHeader('onceover-test', 'true');
  return true;
}
