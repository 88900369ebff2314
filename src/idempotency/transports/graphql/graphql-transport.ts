import { IntrinsicException, type ExecutionContext } from '@nestjs/common';
import { ExternalContextCreator } from '@nestjs/core';
import { fingerprint } from '../../codec/fingerprint.js';
import { optionalKey } from '../../codec/record-key.js';
import type { StepValues } from '../../codec/step-value.js';
import { IdempotencyError } from '../../errors.js';
import { wrapContextCreator, type Invoke } from '../call/context-creator.patch.js';
import { loadGraphqlTypes, type GraphqlTypes } from '../../optional-packages.js';
import { CallExchange } from '../call/call-exchange.js';
import { decodeResult, unwrap, type CallResult } from '../call/call-result.js';
import { HeldCall, heldCallOf, subkey } from '../call/held-call.js';
import { readKeyHeader } from '../http/key-header.js';
import type { PlatformRequest } from '../http/platform.js';
import { REPLAY } from '../replay.js';
import { isGraphql, routeOf } from '../route.js';
import type { Transport } from '../transport.js';
import { REJECTION, settledValue } from './settled-value.js';

interface FieldInfo {
  fieldName: string;
  parentType: { name: string };
  /** Made anew for each operation that is executed. */
  variableValues: object;
}

/** GraphQL copies `extensions` to the field's error, and Nest does not log an intrinsic exception. */
class FieldError extends IntrinsicException {
  readonly extensions: object;

  constructor(cause: IdempotencyError) {
    super(cause.message, { cause });
    this.extensions = {
      code: cause.code,
      statusCode: cause.status,
      ...(cause.retryAfterS && { retryAfter: cause.retryAfterS }),
    };
  }
}

const toFieldError = (error: unknown) => (error instanceof IdempotencyError ? new FieldError(error) : error);

let typeStorage: GraphqlTypes;
const codecs = new WeakMap<StepValues, StepValues>();
const fieldsSeen = new WeakMap<object, number>();
const refusals = new WeakMap<HeldCall, IdempotencyError>();
const positions = new WeakMap<FieldInfo, number>();

/** Field resolvers and unions go on to use the result, so it keeps the classes of the schema's types. */
function codecFor(steps: StepValues): StepValues {
  let codec = codecs.get(steps);
  if (!codec) {
    const types = typeStorage
      .getObjectTypesMetadata()
      .map(({ name, target }) => ({ name: `type ${name}`, target }));
    codecs.set(steps, (codec = steps.keeping(types, [REJECTION])));
  }
  return codec;
}

const argumentsOf = (context: ExecutionContext) => context.getArgByIndex<{ idempotencyKey?: unknown }>(1);
const infoOf = (context: ExecutionContext) => context.getArgByIndex<FieldInfo>(3);

function requestOf(context: ExecutionContext): Partial<PlatformRequest> | undefined {
  const shared = context.getArgByIndex<{ req?: object; request?: object } | undefined>(2);
  return shared?.req ?? shared?.request ?? shared;
}

const graphqlTransport: Transport = {
  request: requestOf,

  key(context, chosen) {
    if (chosen) return optionalKey(chosen.key);
    const request = requestOf(context);
    const own = optionalKey(argumentsOf(context).idempotencyKey);
    if (own || !request?.headers) return own;
    // One header serves all the fields of a request. They are told apart by position and not by alias,
    // so that a retry which is spelt differently cannot run again.
    const key = readKeyHeader(request as PlatformRequest);
    const position = positions.get(infoOf(context))!;
    return key && position > 1 ? subkey(key, String(position)) : key;
  },

  fingerprint(context, chosen) {
    const { parentType, fieldName } = infoOf(context);
    return fingerprint([
      'graphql',
      parentType.name,
      fieldName,
      chosen === undefined ? argumentsOf(context) : chosen,
    ]);
  },

  isAnswered: (context) => heldCallOf(context).answered,

  callerLeft: (context) =>
    (requestOf(context) as { socket?: { destroyed: boolean } } | undefined)?.socket?.destroyed === true,

  open: (context, attempt, settings, values) =>
    (heldCallOf(context).exchange = new CallExchange(
      attempt,
      codecFor(values),
      settings.maxResponseBytes,
      settledValue,
    )),

  replay(context, stored, _settings, subscriber, values) {
    heldCallOf(context).replay = decodeResult(codecFor(values), stored);
    subscriber.error(REPLAY);
  },

  toError(context, error) {
    if (error instanceof IdempotencyError) refusals.set(heldCallOf(context), error);
    return toFieldError(error);
  },
};

export async function enableGraphql(): Promise<void> {
  typeStorage = await loadGraphqlTypes();
  wrapContextCreator(ExternalContextCreator, routeOf, (build, _route, _instance, handler) =>
    isGraphql(handler) ? hold(build()) : build(),
  );
}

function hold(invoke: Invoke): Invoke {
  return async (...args) => {
    // Counted before the guards, so that a field which they refuse does not move the ones after it.
    const info = args[3] as FieldInfo;
    const position = (fieldsSeen.get(info.variableValues) ?? 0) + 1;
    fieldsSeen.set(info.variableValues, position);
    positions.set(info, position);

    const call = new HeldCall(graphqlTransport);
    const result = await invoke(...call.extend(args)).then(
      // GraphQL takes an error that is returned, as filters do, for one that is thrown.
      (value): CallResult =>
        value instanceof Error ? { values: [], failure: { error: value } } : { values: [value] },
      (error: unknown): CallResult => ({ values: [], failure: { error } }),
    );
    const refusal = call.exchange || call.replay ? undefined : refusals.get(call);
    if (refusal) throw withRefusal(result, refusal);
    return unwrap(await call.settle(result).catch((error: unknown) => Promise.reject(toFieldError(error))));
  };
}

/** An interceptor or a filter may reword a refusal, but the caller always gets an error with our code. */
function withRefusal({ failure }: CallResult, refusal: IdempotencyError): unknown {
  const { extensions } = Object(failure?.error) as { extensions?: { code?: unknown } };
  return extensions?.code === refusal.code ? failure!.error : new FieldError(refusal);
}
