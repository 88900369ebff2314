import { EXECUTION, GATE } from './handler-arguments.js';

export type Invoke = (...args: unknown[]) => Promise<unknown>;

interface ContextCreator {
  create: (this: ContextCreator, instance: object, handler: object, ...rest: unknown[]) => Invoke;
  getParamValue(value: unknown, metadata: { data?: unknown }, pipes: unknown[]): unknown;
}

const wrapped = new WeakSet<object>();

/**
 * Nest has no place outside a handler's interceptors and filters but the function that it builds from
 * them, and only there is the answer what the caller gets. So the method that builds it is wrapped.
 * It runs at boot, and returns Nest's own function for every handler for which `routeOf` gives nothing.
 */
export function wrapContextCreator<Route>(
  creator: { prototype: object },
  routeOf: (handler: object) => Route | undefined,
  wrap: (build: () => Invoke, route: Route, instance: object, handler: object, rest: unknown[]) => Invoke,
): void {
  const prototype = creator.prototype as ContextCreator;
  if (wrapped.has(prototype)) return;
  wrapped.add(prototype);
  const { create } = prototype;
  prototype.create = function (instance, handler, ...rest) {
    const route = routeOf(handler);
    const build = () => create.call(route ? withoutPipesOnOurs(this) : this, instance, handler, ...rest);
    return route ? wrap(build, route, instance, handler, rest) : build();
  };
}

/** A handler's pipes are given every argument, and one that checks a schema would refuse ours. */
function withoutPipesOnOurs(creator: ContextCreator): ContextCreator {
  const derived = Object.create(creator) as ContextCreator;
  derived.getParamValue = (value, metadata, pipes) =>
    creator.getParamValue(
      value,
      metadata,
      metadata.data === GATE || metadata.data === EXECUTION ? [] : pipes,
    );
  return derived;
}
