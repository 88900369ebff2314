import { Injectable, Optional, type CanActivate, type ExecutionContext } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { IdempotencyError } from './errors.js';
import { ProtectedRoutes, refuseWithoutModule } from './protected-routes.js';
import { traceRefusal } from './tracing.js';
import { toHttpError } from './transports/http/http-error.js';
import { readKeyHeader } from './transports/http/key-header.js';
import type { PlatformRequest } from './transports/http/platform.js';

/**
 * The last guard of an `@Idempotent()` route. It refuses a bad header before an upload is read. It claims
 * nothing, since the payload is not known yet.
 */
@Injectable()
export class IdempotencyGuard implements CanActivate {
  constructor(
    @Optional() readonly routes: ProtectedRoutes,
    modules: ModulesContainer,
  ) {
    if (!routes) refuseWithoutModule(modules);
  }

  canActivate(context: ExecutionContext): boolean {
    const settings = this.routes.settingsFor(context);
    if (!settings || context.getType() !== 'http') return true;
    const request = context.getArgByIndex<PlatformRequest>(0);
    if (settings.key) return true;
    try {
      if (!readKeyHeader(request) && settings.required)
        throw new IdempotencyError('idempotency_key_required');
      return true;
    } catch (error) {
      traceRefusal(error);
      throw toHttpError(error, context.getArgByIndex(1), true);
    }
  }
}
