import type { ExecutionContext } from '@nestjs/common';
import type { Execution } from '../execution.js';
import type { Handler } from './route.js';

/** An attempt as one transport carries it. */
export interface Exchange {
  readonly attempt: Execution;
  /** Pipes have passed. It throws if the handler must not run after all. */
  handlerStarts(args: readonly unknown[]): void;
  /** Turns what the handler returned into what Nest is given. */
  adopt(result: unknown): unknown;
  handlerEnded(how: 'returned' | 'threw', error?: unknown): void;
  /** An outer interceptor, such as a timeout, has stopped waiting for the handler. */
  interrupt(): void;
}

/** Runs a handler within its exchange. `bare` says that it has no parameter decorators. */
export type Gate = (handler: Handler, instance: unknown, args: unknown[], bare: boolean) => unknown;

// The names of the two arguments that we give a handler.
export const GATE = Symbol('gate');
export const EXECUTION = Symbol('execution');

const EXCHANGE = Symbol('exchange');

interface Carrier {
  hosts?: { [EXCHANGE]?: Exchange; [EXECUTION]?: Execution; [GATE]?: Gate };
}

/**
 * Outside HTTP no argument belongs to one handler's call alone, so one is added, past the last that
 * any transport passes.
 */
export const CALL_ARGUMENT = 4;

function carrierOf(context: ExecutionContext): Carrier | undefined {
  return context.getArgByIndex(context.getType() === 'http' ? 0 : CALL_ARGUMENT);
}

export function exchangeOf(context: ExecutionContext): Exchange | undefined {
  return carrierOf(context)?.hosts?.[EXCHANGE];
}

export function ownArgument(context: ExecutionContext, name: typeof GATE | typeof EXECUTION): unknown {
  return carrierOf(context)?.hosts?.[name];
}

/** `hosts` is where Nest looks for a request's host parameters, which our arguments pose as. */
export function attachExchange(context: ExecutionContext, exchange: Exchange): void {
  const gate: Gate = (handler, instance, given, bare) => {
    // Nest hands a resolver its plain arguments only while it has no decorated one, as it now has.
    const args =
      bare && context.getType<string>() === 'graphql' ? context.getArgs().slice(0, CALL_ARGUMENT) : given;
    exchange.handlerStarts(args);
    return exchange.adopt(handler.apply(instance, args));
  };
  const carrier = carrierOf(context)!;
  const hosts = (carrier.hosts ??= {});
  hosts[EXCHANGE] = exchange;
  hosts[EXECUTION] = exchange.attempt;
  hosts[GATE] = gate;
}
