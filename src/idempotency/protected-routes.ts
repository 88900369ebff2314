import type { ExecutionContext } from '@nestjs/common';
import { MetadataScanner, type ModulesContainer } from '@nestjs/core';
import type { Engine } from './engine.js';
import type { Handler } from './transports/handler-arguments.js';
import { gateHandler } from './handler-gate.patch.js';
import { documentRoute } from './transports/http/swagger-metadata.patch.js';
import { mergeOptions, routeSettings, type RouteSettings } from './options.js';
import { ARE_SCOPES_FREE, startScopesAtBoot } from './transaction/scope.js';
import { enableGraphql } from './transports/graphql/graphql-call.js';
import type { PlatformRequest } from './transports/http/platform.js';
import {
  changesState,
  literalSegments,
  isEvent,
  isGraphql,
  isHttp,
  isRpc,
  whyUnprotectable,
  ROUTE,
  routeOf,
  SAFE_METHODS,
  type FoundHandler,
  type Route,
} from './transports/route.js';
import { enableRpc } from './transports/rpc/enable-rpc.js';
import { refuseSharedNames } from './transports/rpc/pattern.js';

/** The `@Idempotent()` handlers of one app, with their settings. */
export class ProtectedRoutes {
  /** Without settings where the app's tests have turned protection off. */
  readonly settings = new Map<Route, RouteSettings | undefined>();
  private readonly keyPaths: string[][] = [];

  /** Stops the boot for a handler that looks protected and is not, and loads the transports that the app uses. */
  static async prepare(modules: ModulesContainer, engine: Engine): Promise<ProtectedRoutes> {
    const routes = new ProtectedRoutes();
    const found = findHandlers(modules);
    const messageHandlers = found.map((each) => routes.add(each, engine)).filter(isRpc);
    // An app whose routes are all plain is spared the cost, if there is one. One without routes uses `IdempotencyService.run`.
    const needsScopes = (route?: RouteSettings) => route?.mode !== 'plain' || route.strictTransactions;
    if (ARE_SCOPES_FREE || found.length === 0 || [...routes.settings.values()].some(needsScopes))
      startScopesAtBoot();
    refuseSharedNames(found.filter(({ handler }) => isEvent(handler)));
    if (messageHandlers.length > 0) await enableRpc(messageHandlers);
    if (found.some(({ handler }) => isGraphql(handler))) await enableGraphql();
    return routes;
  }

  /**
   * Whether a request may be for a route with the `key` option. It is asked before routing, so it compares
   * the literal segments of the route's path. A false positive only keeps a copy of the body. A false negative
   * refuses a body with very large numbers.
   */
  mayUseKeyOption(url: string): boolean {
    if (this.keyPaths.length === 0) return false;
    const segments = url.split('?', 1)[0]!.toLowerCase().split('/');
    return this.keyPaths.some((words) => words.every((word) => segments.includes(word)));
  }

  /**
   * Undefined if the call is not to be recorded, because it only reads or the app's tests have turned protection
   * off.
   */
  settingsFor(context: ExecutionContext): RouteSettings | undefined {
    // By metadata and not by identity, since tracing and other libraries wrap handlers.
    const route = routeOf(context.getHandler());
    if (!route || !this.settings.has(route))
      throw new Error(
        `${context.getClass().name}.${context.getHandler().name} needs @Idempotent(), which applies IdempotencyGuard and IdempotencyInterceptor itself`,
      );
    // An `@All()` route that only its controller's decorator protects lets GET, HEAD and OPTIONS pass.
    const method = context.getType() === 'http' && context.getArgByIndex<PlatformRequest>(0).method;
    if (!route.own && SAFE_METHODS.has(method)) return undefined;
    return this.settings.get(route);
  }

  /** Returns the method that takes the handler's place. */
  private add({ route, handler, prototype, methodName, type }: FoundHandler, engine: Engine): Handler {
    const obstacle = whyUnprotectable(handler);
    if (obstacle) throw new Error(`${route.name} has @Idempotent(), but ${obstacle}`);
    const options = mergeOptions(route.shared, route.own);
    const settings = engine.isPassThrough ? undefined : routeSettings(engine.settings, options, route.name);
    this.settings.set(route, settings);
    if (settings) engine.runner.policies.set(settings.handler, settings);
    if (settings?.key && isHttp(handler)) this.keyPaths.push(literalSegments(type, handler));
    route.functionName ??= handler.name;
    route.applyEnhancers(handler);
    if (isHttp(handler)) documentRoute(handler, prototype, settings);
    return gateHandler(prototype, methodName, handler);
  }
}

export function refuseWithoutModule(modules: ModulesContainer): never {
  const name = findHandlers(modules)[0]?.route.name ?? 'A handler';
  throw new Error(`${name} has @Idempotent(), but the app does not import IdempotencyModule.forRoot()`);
}

/** A handler that several classes inherit is found once for each. */
function findHandlers(modules: ModulesContainer): FoundHandler[] {
  return [...modules.values()]
    .flatMap((module) => [...module.controllers.values(), ...module.providers.values()])
    .flatMap(({ metatype }) => (metatype?.prototype ? handlersOf(metatype.prototype as object) : []));
}

function handlersOf(prototype: object): FoundHandler[] {
  const type = prototype.constructor;
  return new MetadataScanner().getAllMethodNames(prototype).flatMap((methodName) => {
    const handler = Reflect.get(prototype, methodName) as Handler;
    const owner = ownerOf(prototype, methodName);
    const route = routeOf(handler);
    if (route) return [{ route, handler, methodName, type, prototype: owner }];
    if (Reflect.hasOwnMetadata(ROUTE, owner, methodName))
      throw new Error(
        `${type.name}.${methodName} has @Idempotent(), but a decorator above it replaced the method. Move @Idempotent() above that one`,
      );
    if (type && Reflect.hasMetadata(ROUTE, type) && changesState(handler))
      throw new Error(
        `${type.name}.${methodName} is not covered by the @Idempotent() of the class that it extends. Add @Idempotent() to its own class`,
      );
    return [];
  });
}

function ownerOf(prototype: object, name: string): object {
  return Object.hasOwn(prototype, name)
    ? prototype
    : ownerOf(Object.getPrototypeOf(prototype) as object, name);
}
