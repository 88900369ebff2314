import { sha256 } from '../../../shared/encryption/sha256.js';
import type { ExecutionContext } from '@nestjs/common';
import { MAX_KEY_BYTES } from '../../codec/record-key.js';
import { CALL_ARGUMENT, EXECUTION, GATE } from '../exchange.js';
import { routeOf, type Route } from '../route.js';
import type { Transport } from '../transport.js';
import type { CallExchange } from './call-exchange.js';
import type { Outcome } from './outcome.js';

export type Invoke = (...args: unknown[]) => Promise<unknown>;

interface ContextCreator {
  create: (this: ContextCreator, instance: object, handler: object, ...rest: unknown[]) => Invoke;
  getParamValue(value: unknown, metadata: { data?: unknown }, pipes: unknown[]): unknown;
}

/** One call of a message handler or a resolver, whose answer is kept back until it has been recorded. */
export class HeldCall {
  exchange?: CallExchange;
  replay?: Outcome;
  answered = false;

  constructor(readonly transport: Transport) {}

  /** The transport's arguments, and this call after them. */
  extend(args: unknown[]): unknown[] {
    return Object.assign([...args], { [CALL_ARGUMENT]: this });
  }

  /** What to give the caller, now that interceptors and filters have made `outcome`. */
  async settle(outcome: Outcome): Promise<Outcome> {
    this.answered = true;
    await this.exchange?.finish(outcome);
    return this.replay ?? outcome;
  }
}

export function heldCallOf(context: ExecutionContext): HeldCall {
  const call = context.getArgByIndex<unknown>(CALL_ARGUMENT);
  if (call instanceof HeldCall) return call;
  throw new Error(
    `${context.getClass().name}.${context.getHandler().name} has @Idempotent(), which cannot protect a "${context.getType()}" call here`,
  );
}

const wrapped = new WeakSet<object>();

/**
 * Nest has no place outside a handler's interceptors and filters but the function that it builds from
 * them, and only there is the answer what the caller gets. So the method that builds it is wrapped.
 * It runs at boot, and returns Nest's own function for every handler that is not protected.
 */
export function wrapContextCreator(
  creator: { prototype: object },
  wrap: (build: () => Invoke, route: Route, instance: object, handler: object, rest: unknown[]) => Invoke,
): void {
  const prototype = creator.prototype as ContextCreator;
  if (wrapped.has(prototype)) return;
  wrapped.add(prototype);
  const { create } = prototype;
  prototype.create = function (instance, handler, ...rest) {
    const route = routeOf(handler);
    const build = () => create.call(route ? sparingOwnArguments(this) : this, instance, handler, ...rest);
    return route ? wrap(build, route, instance, handler, rest) : build();
  };
}

/** A handler's pipes are given every argument, and one that checks a schema would refuse ours. */
function sparingOwnArguments(creator: ContextCreator): ContextCreator {
  const sparing = Object.create(creator) as ContextCreator;
  sparing.getParamValue = (value, metadata, pipes) =>
    creator.getParamValue(
      value,
      metadata,
      metadata.data === GATE || metadata.data === EXECUTION ? [] : pipes,
    );
  return sparing;
}

/** The name is not a literal in the `import`, so that a bundler does not ask for a package that the app lacks. */
export function loadOptional<Module>(name: string): Promise<Module> {
  return import(name) as Promise<Module>;
}

/** The key of one of several records that a caller's key leads to. */
export function subkey(key: Buffer, part: string): Buffer {
  const joined = Buffer.concat([key, Buffer.from(`#${part}`)]);
  return joined.length <= MAX_KEY_BYTES ? joined : Buffer.from(`#${sha256(joined).toString('hex')}`);
}
