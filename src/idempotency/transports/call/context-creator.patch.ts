import { CALL_ARGUMENT, EXECUTION, GATE } from '../handler-arguments.js';
import type { ProtectedCall } from '../protected-call.js';
import { routeOf, type Route } from '../route.js';

export type Invoke = (...args: unknown[]) => Promise<unknown>;

type CreateArguments = [instance: object, handler: object, ...rest: unknown[]];

interface ContextCreator {
  create: (this: ContextCreator, ...args: CreateArguments) => Invoke;
  getParamValue(value: unknown, metadata: { data?: unknown }, pipes: unknown[]): unknown;
}

/**
 * Nest builds one function from a handler, its interceptors and its filters, and only that function sees the
 * final answer. Nest has no hook there, so the method that builds the function is wrapped. For each protected
 * handler, `build` takes its place, and gets a creator of its own that has Nest's method.
 */
export function wrapContextCreator(
  type: { prototype: object },
  build: (creator: ContextCreator, args: CreateArguments, route: Route) => Invoke,
): void {
  const prototype = type.prototype as ContextCreator;
  const { create } = prototype;
  prototype.create = function (...args) {
    const route = routeOf(args[1]);
    if (!route) return create.apply(this, args);
    const creator = Object.create(this) as ContextCreator;
    creator.create = create;
    // Nest passes every argument to a handler's pipes, and one that checks a schema would refuse the two that we add.
    creator.getParamValue = (value, metadata, pipes) =>
      this.getParamValue(value, metadata, metadata.data === GATE || metadata.data === EXECUTION ? [] : pipes);
    return build(creator, args, route);
  };
}

/** The transport's arguments, and the call after them. */
export function withCall(args: unknown[], call: ProtectedCall): unknown[] {
  return Object.assign([...args], { [CALL_ARGUMENT]: call });
}
