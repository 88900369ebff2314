import type { ExecutionContext } from '@nestjs/common';

export type Handler = (this: unknown, ...args: unknown[]) => unknown;

// The names of the two arguments that we give a handler.
export const GATE = Symbol('gate');
export const EXECUTION = Symbol('execution');

/** Where an HTTP request keeps its `HttpCall`. */
export const CALL = Symbol('call');

/**
 * Outside HTTP, handlers share their arguments, so we add one, the `ProtectedCall`. This is
 * its index, after the last argument that any transport passes.
 */
export const CALL_ARGUMENT = 4;

/**
 * Our state for one call, keyed by symbol. It is kept in `hosts` because Nest reads a request's host parameters
 * from there, which is how our arguments reach an HTTP handler.
 */
export function slotsOf(context: ExecutionContext): Record<symbol, unknown> {
  const index = context.getType() === 'http' ? 0 : CALL_ARGUMENT;
  const carrier = context.getArgByIndex<{ hosts?: Record<symbol, unknown> } | undefined>(index);
  return carrier ? (carrier.hosts ??= {}) : {};
}
