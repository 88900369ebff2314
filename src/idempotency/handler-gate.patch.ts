import { AsyncLocalStorage } from 'node:async_hooks';
import { createParamDecorator, HostParam, type CallHandler, type ExecutionContext } from '@nestjs/common';
import { METHOD_METADATA, ROUTE_ARGS_METADATA } from '@nestjs/common/constants.js';
import type { Execution } from './execution.js';
import { CALL_ARGUMENT, EXECUTION, GATE, slotsOf, type Handler } from './transports/handler-arguments.js';
import type { HandlerCaller } from './transports/protected-call.js';
import { routeOf, type Route } from './transports/route.js';

/** Is called once the pipes have passed, and starts the handler. */
type Gate = (args: unknown[], handler: HandlerCaller) => unknown;

type Declared = Record<string, { index: number; data?: unknown }>;

const GateParameter = createParamDecorator((_data, context) => slotsOf(context)[GATE]);

const gated = new WeakSet<object>();

/** The gate of a handler that has been wrapped since the boot, because the wrapper might drop our argument. */
const expected = new AsyncLocalStorage<Map<Route | undefined, Gate>>();

export function declaredArguments(prototype: object, name: string | symbol): Declared {
  return Reflect.getMetadata(ROUTE_ARGS_METADATA, prototype.constructor, name) ?? {};
}

export function declareArguments(prototype: object, name: string | symbol, declared: Declared): void {
  Reflect.defineMetadata(ROUTE_ARGS_METADATA, declared, prototype.constructor, name);
}

/**
 * Wraps a handler so that we learn when it starts. Pipes run inside interceptors, so nothing else can tell a
 * pipe's refusal, which frees the key, from the same exception thrown by the handler. The wrapper gets its
 * callback as an extra last argument. Call this at boot, so that the wrapper is outside the app's own decorators,
 * which might drop that argument.
 */
export function gateHandler(prototype: object, name: string | symbol, handler: Handler): Handler {
  if (gated.has(handler)) return handler;
  const route = routeOf(handler);
  const index = addGateArgument(prototype, name, handler);
  const gate = copyIdentity(handler, function (...args) {
    const pass = args.length > index ? args[index] : expected.getStore()?.get(route);
    expected.getStore()?.delete(route);
    if (typeof pass === 'function')
      return (pass as Gate)(args.slice(0, index), (given) => handler.apply(this, given));
    // A call from the app's own code has no such argument.
    if (args.length <= index) return handler.apply(this, args);
    throw new Error(`${handler.name} was called without the argument that @Idempotent() adds to it`);
  });
  gated.add(gate);
  replaceMethod(prototype, name, gate);
  return gate;
}

/** `next.handle()`, with the two arguments that we give a handler. */
export function handleThrough(
  context: ExecutionContext,
  next: CallHandler,
  execution: Execution,
  gate: Gate,
) {
  const slots = slotsOf(context);
  slots[EXECUTION] = execution;
  slots[GATE] = gate;
  const handler = context.getHandler();
  if (gated.has(handler)) return next.handle();
  return expected.run(new Map([[routeOf(handler), gate]]), () => next.handle());
}

function addGateArgument(prototype: object, name: string | symbol, handler: Handler): number {
  const declared = Object.entries(declaredArguments(prototype, name));
  const inherited = declared.find(([, { data }]) => data === GATE);
  if (inherited) return inherited[1].index;

  const types = (Reflect.getMetadata('design:paramtypes', prototype, name) ?? []) as unknown[];
  const index = Math.max(
    declared.length === 0 ? CALL_ARGUMENT : 0,
    handler.length,
    types.length,
    ...declared.map(([, arg]) => arg.index + 1),
  );
  if (!Reflect.hasMetadata(METHOD_METADATA, handler)) {
    GateParameter(GATE)(prototype, name, index);
    return index;
  }
  // Nest passes every custom argument to the route's pipes, and one that checks a schema would refuse ours. It
  // does not pass host parameters to pipes, so ours are declared as those.
  declareArguments(prototype, name, Object.fromEntries(declared.filter(([, arg]) => arg.data !== EXECUTION)));
  for (const [, arg] of declared)
    if (arg.data === EXECUTION) HostParam(EXECUTION as never)(prototype, name, arg.index);
  HostParam(GATE as never)(prototype, name, index);
  return index;
}

export function replaceMethod(prototype: object, name: string | symbol, value: Handler): void {
  Object.defineProperty(prototype, name, { value, writable: true, configurable: true });
}

/** Gives `wrapper` the name, the length and the metadata of `handler`. */
export function copyIdentity(handler: Handler, wrapper: Handler): Handler {
  Object.defineProperty(wrapper, 'name', { value: handler.name });
  Object.defineProperty(wrapper, 'length', { value: handler.length });
  for (const key of Reflect.getMetadataKeys(handler))
    Reflect.defineMetadata(key, Reflect.getMetadata(key, handler), wrapper);
  return wrapper;
}
