import { HttpException, Logger, type ExecutionContext } from '@nestjs/common';
import { concat, from, isObservable, mergeMap, throwError, type Observable } from 'rxjs';
import { errorBody } from '../../codec/error-response.js';
import { fingerprint } from '../../codec/fingerprint.js';
import { optionalKey } from '../../codec/record-key.js';
import { StepValues } from '../../codec/step-value.js';
import { IdempotencyError } from '../../errors.js';
import { wrapContextCreator, type Invoke } from '../../internals/context-creator.js';
import { declareArguments, declaredArguments } from '../../internals/handler-gate.js';
import { loadMicroservices } from '../../internals/optional-packages.js';
import { CallExchange } from '../call/call-exchange.js';
import { HeldCall, heldCallOf, subkey } from '../call/held-call.js';
import { decodeResult, type CallResult } from '../call/call-result.js';
import { isEvent, PATTERNS, routeOf } from '../route.js';
import type { Transport } from '../transport.js';
import { destinationOf, keyOfMessage } from './message.js';

/** An answer is about to be serialized, so no class needs to be kept, and `toJSON` decides what is stored. */
const codec = new StepValues({ entityMetadatas: [] }, (instance) => instance);
const log = new Logger('Onceover');

let RpcException: new (error: object) => Error;

const nameOf = (context: ExecutionContext) => `${context.getClass().name}.${context.getHandler().name}`;

const rpcTransport: Transport = {
  request: (context) => context.getArgByIndex(0),

  key(context, chosen) {
    const key = optionalKey(
      chosen ? chosen.key : keyOfMessage(context.getArgByIndex(0), context.getArgByIndex(1)),
    );
    // Every handler of an event gets it, so each has a record of its own.
    return key && isEvent(context.getHandler()) ? subkey(key, nameOf(context)) : key;
  },

  fingerprint(context, chosen) {
    const destination: unknown =
      destinationOf(context.getArgByIndex(1)) ?? Reflect.getMetadata(PATTERNS, context.getHandler());
    return fingerprint(['message', destination, chosen === undefined ? context.getArgByIndex(0) : chosen]);
  },

  // Nobody resends an event that is refused. Its duplicate outwaits the lease of a first delivery that died.
  waitMs: (context, { waitMs, leaseMs }) =>
    isEvent(context.getHandler()) ? Math.max(waitMs, 2 * leaseMs) : waitMs,

  isAnswered: (context) => heldCallOf(context).answered,

  open: (context, attempt, settings) =>
    (heldCallOf(context).exchange = new CallExchange(attempt, codec, settings.maxResponseBytes)),

  replay(context, stored, _settings, subscriber) {
    const result = decodeResult(codec, stored);
    const error = result.failure?.error;
    if (error instanceof HttpException) result.failure = { error: error.getResponse() };
    if (result.failure && isEvent(context.getHandler()))
      log.error(`${nameOf(context)} did not handle an event, because its first delivery failed`);
    heldCallOf(context).replay = result;
    // Not an error: an interceptor that acknowledges messages must take a duplicate as handled.
    subscriber.complete();
  },

  toError: (context, error) =>
    error instanceof IdempotencyError
      ? new RpcException(refusal(error, context.getHandler(), nameOf(context)))
      : error,
};

/** An event has no caller to tell, so its refusal is logged. */
function refusal(error: IdempotencyError, handler: object, name: string): object {
  if (isEvent(handler)) log.error(`${name} did not handle an event: ${error.code}. ${error.message}`);
  return {
    status: 'error',
    ...errorBody(error),
    ...(error.retryAfterS && { retryAfter: error.retryAfterS }),
  };
}

export async function enableRpc(): Promise<void> {
  const microservices = await loadMicroservices();
  ({ RpcException } = microservices);
  wrapContextCreator(
    microservices.RpcContextCreator,
    routeOf,
    (build, route, instance, handler, [, methodName, , , defaults]) => {
      if (route.bare) {
        // Nest passes its default arguments only to a handler with no decorated one, and ours counts.
        const declared = declaredArguments(instance, methodName as string);
        declareArguments(instance, methodName as string, { ...(defaults as object), ...declared });
      }
      return hold(build(), (error) => refusal(error, handler, route.name));
    },
  );
}

function hold(invoke: Invoke, toError: (error: IdempotencyError) => object): Invoke {
  return async (...args) => {
    const call = new HeldCall(rpcTransport);
    // It runs to its end, whether or not the transport goes on listening.
    const settled = collect(invoke(...call.extend(args)))
      .then((result) => call.settle(result))
      .catch((error: IdempotencyError): CallResult => ({ values: [], failure: { error: toError(error) } }));
    return from(settled).pipe(mergeMap(emit));
  };
}

async function collect(pending: Promise<unknown>): Promise<CallResult> {
  const values: unknown[] = [];
  try {
    const result = await pending;
    if (isObservable(result)) await result.forEach((value) => void values.push(value));
    else values.push(result);
    return { values };
  } catch (error) {
    return { values, failure: { error } };
  }
}

function emit({ values, failure }: CallResult): Observable<unknown> {
  return failure
    ? concat(
        values,
        throwError(() => failure.error),
      )
    : from(values);
}
