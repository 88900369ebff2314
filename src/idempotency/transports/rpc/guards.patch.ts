import { ForbiddenException, type CanActivate, type ExecutionContext } from '@nestjs/common';
import { isObservable, lastValueFrom } from 'rxjs';
import type { IdempotencyGuard } from '../../idempotency.guard.js';
import type { RouteSettings } from '../../options.js';
import { routeOf } from '../route.js';

interface ContextCreator {
  createGuardsFn: (
    this: unknown,
    guards: Guard[],
    instance: object,
    handler: object,
    ...rest: unknown[]
  ) => unknown;
}

/** `IdempotencyGuard`, the last guard of a protected handler, knows that handler's settings in its app. */
type Guard = CanActivate & Partial<Pick<IdempotencyGuard, 'routes'>>;

const wrapped = new WeakSet<object>();

/**
 * Reports a guard's refusal of a protected message. Guards run before interceptors, and Nest's exception filter
 * drops the status, so nothing else can tell a refusal from an outage.
 */
export function watchGuards(
  creator: { prototype: object },
  onRefused: (context: ExecutionContext, error: unknown, settings: RouteSettings | undefined) => void,
): void {
  const prototype = creator.prototype as ContextCreator;
  if (wrapped.has(prototype)) return;
  wrapped.add(prototype);
  const { createGuardsFn } = prototype;
  prototype.createGuardsFn = function (guards, instance, handler, ...rest) {
    const routes = guards.at(-1)?.routes;
    const watch = (guard: CanActivate): CanActivate => ({
      async canActivate(context) {
        try {
          const answer = await guard.canActivate(context);
          if (isObservable(answer) ? await lastValueFrom(answer) : answer) return true;
          onRefused(context, new ForbiddenException(), routes?.settingsFor(context));
          return false;
        } catch (error) {
          onRefused(context, error, routes?.settingsFor(context));
          throw error;
        }
      },
    });
    return createGuardsFn.call(
      this,
      routeOf(handler) ? guards.map(watch) : guards,
      instance,
      handler,
      ...rest,
    );
  };
}
