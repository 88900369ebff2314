import { Inject, Injectable, Optional } from '@nestjs/common';
import {
  EXCEPTION_FILTERS_METADATA,
  GUARDS_METADATA,
  INTERCEPTORS_METADATA,
} from '@nestjs/common/constants.js';
import { MetadataScanner } from '@nestjs/core';
import { Engine } from './engine.js';
import { documentRoute } from './internals/swagger-metadata.js';
import { checkOptions, withDefaults, type IdempotentOptions } from './options.js';
import { declaredArguments, disguise, gateHandler, replaceMethod } from './internals/handler-gate.js';
import { IdempotencyInterceptor } from './idempotency.interceptor.js';
import { ReplayFilter } from './replay.filter.js';
import {
  changesState,
  isHttp,
  obstacleIn,
  ROUTE,
  routeOf,
  type Handler,
  type Route,
} from './transports/route.js';

/**
 * Runs a handler at most once for each idempotency key, and replays its response to retries. On a
 * class it protects every handler but GET, HEAD and OPTIONS routes and GraphQL queries.
 */
export function Idempotent(options: IdempotentOptions = {}): MethodDecorator & ClassDecorator {
  return (target: object, methodName?: string | symbol, descriptor?: PropertyDescriptor): void => {
    if (methodName === undefined) return protectClass((target as { prototype: object }).prototype, options);
    const name = `${target.constructor.name}.${String(methodName)}`;
    checkOptions(options, `@Idempotent() on ${name}`);
    if (routeOf(descriptor!.value as Handler)) throw new Error(`${name} has @Idempotent() twice`);
    descriptor!.value = protect(target, methodName, descriptor!.value as Handler, options, {});
  };
}

function protectClass(prototype: object, options: IdempotentOptions): void {
  checkOptions(options, `@Idempotent() on ${prototype.constructor.name}`);
  const inherited = Reflect.getMetadata(ROUTE, prototype.constructor) as IdempotentOptions | undefined;
  const shared = withDefaults(inherited ?? {}, options);
  Reflect.defineMetadata(ROUTE, shared, prototype.constructor);

  for (const name of new MetadataScanner().getAllMethodNames(prototype)) {
    const handler = Reflect.get(prototype, name) as Handler;
    const route = routeOf(handler);
    if (route?.prototype === prototype) {
      route.shared = shared;
    } else if (route || changesState(handler)) {
      replaceMethod(prototype, name, protect(prototype, name, handler, route?.own, shared));
    }
  }
}

/** Returns the method to put in place of `handler`, which stays as it is for the class that it came from. */
function protect(
  prototype: object,
  methodName: string | symbol,
  handler: Handler,
  own: IdempotentOptions | undefined,
  shared: IdempotentOptions,
): Handler {
  const name = `${prototype.constructor.name}.${String(methodName)}`;
  const earlier = routeOf(handler);

  // Nest creates this at boot, after every decorator has run and before it reads the route's enhancers.
  @Injectable()
  class RouteEnhancer extends IdempotencyInterceptor {
    constructor(@Optional() @Inject(Engine) engine: Engine | undefined) {
      const final = Reflect.get(prototype, methodName) as Handler;
      const obstacle = engine ? obstacleIn(final) : 'the app does not import IdempotencyModule.forRoot()';
      if (obstacle) throw new Error(`${name} has @Idempotent(), but ${obstacle}`);
      super(engine!, route);
      enhance(final);
      if (isHttp(final)) documentRoute(final, prototype, this.settings);
      gateHandler(prototype, methodName, final, bare);
    }
  }

  // Ours go last, whatever order the decorators are written in: the app's guards go first, uploads are
  // parsed before the fingerprint is taken, and no catch-all filter sees a replay.
  const enhance = (method: Handler) => {
    for (const [key, ours] of [
      [GUARDS_METADATA, RouteEnhancer],
      [INTERCEPTORS_METADATA, RouteEnhancer],
      [EXCEPTION_FILTERS_METADATA, ReplayFilter],
    ] as const) {
      const others = ((Reflect.getMetadata(key, method) ?? []) as object[]).filter(
        (other) => other !== ours && other !== earlier?.enhancer,
      );
      Reflect.defineMetadata(key, [...others, ours], method);
    }
  };

  const bare = earlier?.bare ?? Object.keys(declaredArguments(prototype, methodName)).length === 0;
  const route: Route = { name, own, shared, bare, prototype, enhancer: RouteEnhancer };
  const method = disguise(handler, function (...args) {
    return handler.apply(this, args);
  });
  Reflect.defineMetadata(ROUTE, route, method);
  Reflect.defineMetadata(ROUTE, route, prototype, methodName);
  enhance(method);
  return method;
}
