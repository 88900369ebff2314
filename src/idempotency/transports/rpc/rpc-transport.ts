import { HttpException, type ExecutionContext } from '@nestjs/common';
import { concat, from, isObservable, mergeMap, throwError, type Observable } from 'rxjs';
import { fingerprint } from '../../codec/fingerprint.js';
import { MAX_KEY_BYTES, optionalKey } from '../../codec/record-key.js';
import { StepValues } from '../../codec/step-value.js';
import { eventWaitMs } from '../../durations.js';
import { IdempotencyError } from '../../errors.js';
import { wrapContextCreator, type Invoke } from '../call/context-creator.patch.js';
import { declareArguments, declaredArguments } from '../../handler-gate.patch.js';
import { delayMicroserviceClose } from '../../hook-order.patch.js';
import { keepRawKafkaHeaders } from './kafka-headers.patch.js';
import { markProtected, wrapServer } from './server-handlers.patch.js';
import { decodeResult, type CallResult } from '../call/call-result.js';
import { heldCallOf, subkey } from '../call/held-call.js';
import { isEvent, routeOf } from '../route.js';
import type { Transport } from '../transport.js';
import { beginMessage } from './begin-message.js';
import { watchGuards } from './guards.patch.js';
import { consumeKafka } from './kafka.js';
import { KeylessRun } from './keyless-run.js';
import { MessageCall } from './message-call.js';
import { MessageExchange } from './message-exchange.js';
import { loadNest, nest } from './nest.js';
import { asDeclared, refuseSharedNames } from './pattern.js';
import { consumeRabbitmq } from './rabbitmq-delivery.js';
import { readMessage } from './read-message.js';

/** Nest's serializers know these by their class. */
const RECORDS = ['RmqRecord', 'NatsRecord', 'MqttRecord'] as const;

/**
 * A reply is about to be serialized, so only Nest's record classes are restored, and `toJSON` decides what is
 * stored.
 */
let codec: StepValues;

const callOf = (context: ExecutionContext) => heldCallOf(context) as MessageCall;

/** Every handler of an event gets it, so each has a record of its own. */
function recordKey(context: ExecutionContext, key: Buffer): Buffer {
  const handler = context.getHandler();
  const name = callOf(context).settings?.name ?? `${context.getClass().name}.${handler.name}`;
  return isEvent(handler) ? subkey(key, name) : key;
}

function fingerprintAt(destination: unknown, context: ExecutionContext, chosen: unknown): Buffer {
  return fingerprint(['message', destination, chosen === undefined ? context.getArgByIndex(0) : chosen]);
}

/** Version 0.1 read a binary Kafka header as text, and took an object pattern in its sender's order. */
function formerRecord(context: ExecutionContext, key: Buffer, chosen: unknown) {
  const { message, settings } = callOf(context);
  const declared = asDeclared(message, context.getHandler());
  const sent = message.destination ?? declared;
  const text = settings?.key ? undefined : message.formerKey();
  const hasOtherKey = text !== undefined && Buffer.byteLength(text) <= MAX_KEY_BYTES;
  if (!hasOtherKey && sent === declared) return undefined;
  return {
    key: hasOtherKey ? recordKey(context, Buffer.from(text)) : key,
    fingerprint: fingerprintAt(sent, context, chosen),
  };
}

const rpcTransport: Transport = {
  enter: (context, settings, pending) => callOf(context).enter(settings, pending),

  request: (context) => context.getArgByIndex(0),

  // A synchronous TypeError or SyntaxError comes from the message's own data, so a redelivery would fail in the
  // same way.
  optionThrew(context, error) {
    callOf(context).isMalformed = error instanceof TypeError || error instanceof SyntaxError;
  },

  key(context, chosen) {
    const call = callOf(context);
    const key = optionalKey(chosen ? chosen.key : call.message.key());
    call.hasKey = key !== undefined;
    return key && recordKey(context, key);
  },

  fingerprint: (context, chosen) =>
    fingerprintAt(asDeclared(callOf(context).message, context.getHandler()), context, chosen),

  begin(context, call, chosen, engine) {
    const { message, settings, lastChance } = callOf(context);
    const hasDefaultWait = message.isEvent && !settings!.setsWait;
    const waitMs = hasDefaultWait ? Math.max(call.waitMs, eventWaitMs(call.policy.leaseMs)) : call.waitMs;
    return beginMessage(
      engine,
      { ...call, waitMs },
      { former: formerRecord(context, call.key, chosen), lastChance },
    );
  },

  isAnswered: (context) => callOf(context).answered,

  open(context, attempt, settings) {
    const call = callOf(context);
    return (call.exchange = new MessageExchange(attempt, codec, settings.maxResponseBytes, call.message));
  },

  watchKeyless(context, execution, settings) {
    const call = callOf(context);
    return (call.keyless = new KeylessRun(call.message, execution, settings));
  },

  replay(context, stored, _settings, subscriber) {
    const call = callOf(context);
    const result = decodeResult(codec, stored);
    const error = result.failure?.error;
    if (error instanceof HttpException) result.failure = { error: error.getResponse() };
    call.replay = call.message.fromStored(result, stored.status);
    call.replayedStatus = stored.status;
    // The stream completes without an error, so that the app's interceptors do not take a duplicate for a failure.
    subscriber.complete();
  },

  toError(context, error) {
    const call = callOf(context);
    if (!call.exchange) call.obstacle = error;
    return error instanceof IdempotencyError ? new nest.RpcException(call.message.refusal(error)) : error;
  },
};

/** `handlers` are the app's protected ones. */
export async function enableRpc(handlers: object[]): Promise<void> {
  refuseSharedNames(handlers.filter(isEvent));
  await loadNest();
  const entityMetadatas = RECORDS.map((name) => ({ name, target: nest[name] }));
  codec = new StepValues({ entityMetadatas }, (instance) => instance);
  delayMicroserviceClose(nest.NestMicroservice);
  keepRawKafkaHeaders(nest.KafkaParser);
  for (const handler of handlers) markProtected(handler);
  wrapServer(nest.ServerRMQ, consumeRabbitmq);
  wrapServer(nest.ServerKafka, consumeKafka);
  watchGuards(nest.RpcContextCreator, (context, error, settings) =>
    callOf(context).guardRefused(error, settings),
  );
  wrapContextCreator(
    nest.RpcContextCreator,
    routeOf,
    (build, route, instance, handler, [, methodName, , , defaults]) => {
      if (route.bare) {
        // Nest passes its default arguments only to a handler with no decorated one, and ours counts.
        const declared = declaredArguments(instance, methodName as string);
        declareArguments(instance, methodName as string, { ...(defaults as object), ...declared });
      }
      return hold(build(), route.name, isEvent(handler));
    },
  );
}

function hold(invoke: Invoke, name: string, isEventHandler: boolean): Invoke {
  return async (data, context, ...rest) => {
    const message = readMessage(data, context, isEventHandler);
    const call = new MessageCall(rpcTransport, message, name);
    // The handler runs to its end, even if the transport unsubscribes.
    const concluded = collect(invoke(...call.extend([data, message.open(), ...rest])))
      .then((result) => call.conclude(result))
      .catch((error: unknown): CallResult => ({ values: [], failure: { error } }));
    return from(concluded).pipe(mergeMap(emit));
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
