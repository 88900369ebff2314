import { concat, from, isObservable, mergeMap, throwError, type Observable } from 'rxjs';
import { declareArguments, declaredArguments } from '../../handler-gate.patch.js';
import { delayMicroserviceClose } from '../../hook-order.patch.js';
import { loadMicroservices, microservices as nest } from '../../optional-packages.js';
import { failed, type CallResult } from '../call/call-result.js';
import { withCall, wrapContextCreator, type Invoke } from '../call/context-creator.patch.js';
import { isEvent, type Route } from '../route.js';
import { watchGuards } from './guards.patch.js';
import { keepRawKafkaHeaders } from './kafka-headers.patch.js';
import { consumeKafka } from './kafka.js';
import { MessageCall } from './message-call.js';
import { consumeRabbitmq } from './rabbitmq-delivery.js';
import { readMessage } from './read-message.js';
import { markProtected, wrapServer } from './server-handlers.patch.js';

let patching: Promise<void> | undefined;

/** `handlers` are the app's protected ones. */
export function enableRpc(handlers: object[]): Promise<void> {
  for (const handler of handlers) markProtected(handler);
  return (patching ??= loadMicroservices().then(patchNest));
}

function patchNest(): void {
  delayMicroserviceClose(nest.NestMicroservice);
  keepRawKafkaHeaders(nest.KafkaParser);
  wrapServer(nest.ServerRMQ, consumeRabbitmq);
  wrapServer(nest.ServerKafka, consumeKafka);
  wrapContextCreator(nest.RpcContextCreator, (creator, args, route) => {
    const [instance, handler, , methodName, , , defaults] = args;
    if (route.bare) {
      // Nest passes its default arguments only to a handler with no decorated parameter, and we have added one.
      const declared = declaredArguments(instance, methodName as string);
      declareArguments(instance, methodName as string, { ...(defaults as object), ...declared });
    }
    watchGuards(creator, route);
    return hold(creator.create(...args), route, isEvent(handler));
  });
}

/** Wraps Nest's call of a handler, so that the transport gets no reply until the outcome has been recorded. */
function hold(invoke: Invoke, route: Route, isEventHandler: boolean): Invoke {
  return async (data, context, ...rest) => {
    const message = readMessage(data, context, isEventHandler);
    const call = new MessageCall(message, route);
    // The handler runs to its end, even if the transport unsubscribes.
    const concluded = collect(invoke(...withCall([data, message.open(), ...rest], call)))
      .then((result) => call.conclude(result))
      .catch(failed);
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
  return concat(values, failure ? throwError(() => failure.error) : []);
}
