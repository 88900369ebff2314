import { EXECUTION, GATE } from '../handler-arguments.js';

export type Invoke = (...args: unknown[]) => Promise<unknown>;

interface ContextCreator {
  create: (this: ContextCreator, instance: object, handler: object, ...rest: unknown[]) => Invoke;
  getParamValue(value: unknown, metadata: { data?: unknown }, pipes: unknown[]): unknown;
}

const wrapped = new WeakSet<object>();

/**
 * Nest builds one function from a handler, its interceptors and its filters, and only that function sees the
 * final answer. Nest has no hook there, so the method that builds the function is wrapped.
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
    const build = () =>
      create.call(route ? withoutPipesOnOurArguments(this) : this, instance, handler, ...rest);
    return route ? wrap(build, route, instance, handler, rest) : build();
  };
}

/** Nest passes every argument to a handler's pipes, and one that checks a schema would refuse the two that we add. */
function withoutPipesOnOurArguments(creator: ContextCreator): ContextCreator {
  const derived = Object.create(creator) as ContextCreator;
  derived.getParamValue = (value, metadata, pipes) =>
    creator.getParamValue(
      value,
      metadata,
      metadata.data === GATE || metadata.data === EXECUTION ? [] : pipes,
    );
  return derived;
}
