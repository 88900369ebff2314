import { RequestMethod } from '@nestjs/common';
import { METHOD_METADATA, PATH_METADATA, SSE_METADATA } from '@nestjs/common/constants.js';
import type { IdempotentOptions } from '../options.js';
import type { Handler } from './handler-arguments.js';

/** A protected handler. */
export interface Route {
  /** `Controller.method`, for errors. */
  name: string;
  /** The name that the method's function had at the first boot. A later wrapper may have another. */
  functionName?: string;
  /** From the decorator on the method, if it has one. */
  own?: IdempotentOptions;
  /** From the decorators on its class and on the classes that it extends. */
  shared: IdempotentOptions;
  /** The handler has no parameter decorators, so Nest passes it the transport's default arguments. */
  bare: boolean;
  prototype: object;
  /** Puts our guard, interceptor and filter after the method's own. */
  applyEnhancers(method: object): void;
}

/** A protected handler as it was found on a class, which may have inherited it. */
export interface FoundHandler {
  type: { name: string };
  methodName: string;
  handler: Handler;
  route: Route;
  /** The prototype that has the handler as its own method. */
  prototype: object;
}

export const ROUTE = 'onceover:route';

// Where the optional packages keep their metadata. Reading it loads none of them.
export const PATTERNS = 'microservices:pattern';
const PATTERN_KIND = 'microservices:handler_type';
const EVENT_KIND = 2;
const RESOLVER_TYPE = 'graphql:resolver_type';
const FIELD_RESOLVER = 'graphql:resolve_property';
const GATEWAY_MESSAGE = 'websockets:message_mapping';

export const SAFE_METHODS = new Set<unknown>(['GET', 'HEAD', 'OPTIONS']);

export function routeOf(handler: object): Route | undefined {
  return Reflect.getMetadata(ROUTE, handler) as Route | undefined;
}

/** An option as the handler's decorators set it, whatever the module says. */
export function optionOf<Name extends keyof IdempotentOptions>({ own, shared }: Route, name: Name) {
  return own?.[name] ?? shared[name];
}

export const isHttp = (handler: object) => Reflect.hasMetadata(METHOD_METADATA, handler);
export const isRpc = (handler: object) => Reflect.hasMetadata(PATTERNS, handler);
export const isEvent = (handler: object) => Reflect.getMetadata(PATTERN_KIND, handler) === EVENT_KIND;

export function isGraphql(handler: object, types: unknown[] = ['Mutation', 'Query']): boolean {
  return (
    types.includes(Reflect.getMetadata(RESOLVER_TYPE, handler)) &&
    !Reflect.getMetadata(FIELD_RESOLVER, handler)
  );
}

/** The segments that every path of an HTTP route has, in lower case. */
export function literalSegments(controller: object, handler: object): string[] {
  return [controller, handler].flatMap((target) => {
    const paths = [Reflect.getMetadata(PATH_METADATA, target) as unknown]
      .flat()
      .map((path) => String(path).toLowerCase().split('/'));
    return (paths[0] ?? []).filter(
      (word) => /^[\w.-]+$/.test(word) && paths.every((path) => path.includes(word)),
    );
  });
}

/** Whether the decorator on a class covers this method. */
export function changesState(handler: object): boolean {
  if (
    isHttp(handler) &&
    !SAFE_METHODS.has(RequestMethod[Reflect.getMetadata(METHOD_METADATA, handler) as number])
  )
    return true;
  return isRpc(handler) || isGraphql(handler, ['Mutation']) || Reflect.hasMetadata(GATEWAY_MESSAGE, handler);
}

/** Why the handler cannot be protected, if it cannot. */
export function whyUnprotectable(handler: object): string | undefined {
  if (Reflect.getMetadata(SSE_METADATA, handler)) return 'a stream of server-sent events cannot be replayed';
  const patterns = (Reflect.getMetadata(PATTERNS, handler) ?? []) as { streaming?: string }[];
  if (patterns.some((pattern) => ['rx_stream', 'pt_stream'].includes(pattern?.streaming ?? '')))
    return 'a stream of requests cannot be compared with that of a retry';
  if (isHttp(handler) || isRpc(handler) || isGraphql(handler)) return undefined;
  return 'it is not a route, a message or event handler, or a mutation. Use IdempotencyService.run()';
}
