import { IntrinsicException } from '@nestjs/common';
import { ExternalContextCreator } from '@nestjs/core';
import type { Subscriber } from 'rxjs';
import { fingerprint } from '../../codec/fingerprint.js';
import type { StoredResponse } from '../../codec/record-codec.js';
import { optionalKey, subkey } from '../../codec/record-key.js';
import type { StepValues } from '../../codec/step-value.js';
import { IdempotencyError } from '../../errors.js';
import { loadGraphqlTypes, type GraphqlTypes } from '../../optional-packages.js';
import { decodeResult, failed, record, statusOfRun, unwrap, type CallResult } from '../call/call-result.js';
import { withCall, wrapContextCreator, type Invoke } from '../call/context-creator.patch.js';
import { readKeyHeader } from '../http/key-header.js';
import type { PlatformRequest } from '../http/platform.js';
import { ProtectedCall, type HandlerCaller } from '../protected-call.js';
import { REPLAY } from '../replay.js';
import { isGraphql } from '../route.js';
import { REJECTION, settledValue } from './settled-value.js';

type Request = Partial<PlatformRequest> & { socket?: { destroyed: boolean } };

type ResolverArguments = [
  root: unknown,
  args: { idempotencyKey?: unknown },
  context: (Request & { req?: Request; request?: Request }) | undefined,
  // `variableValues` is made anew for each operation that is executed.
  info: { fieldName: string; parentType: { name: string }; variableValues: object },
];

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

let typeStorage: GraphqlTypes;
let enabling: Promise<void> | undefined;
const codecs = new WeakMap<StepValues, StepValues>();
const fieldsSeen = new WeakMap<object, number>();

export function enableGraphql(): Promise<void> {
  return (enabling ??= loadGraphqlTypes().then((loaded) => {
    typeStorage = loaded;
    wrapContextCreator(ExternalContextCreator, (creator, args, { bare }) => {
      const invoke = creator.create(...args);
      if (!isGraphql(args[1])) return invoke;
      return (...given) => new GraphqlCall(given as ResolverArguments, bare).resolve(invoke);
    });
  }));
}

/** One call of a resolver. Its result is kept back until it has been recorded. */
class GraphqlCall extends ProtectedCall {
  protected isAnswered = false;
  /** Among the protected fields of its operation, from 1. */
  private readonly position: number;
  private replayed?: CallResult;
  private refusal?: IdempotencyError;

  constructor(
    private readonly args: ResolverArguments,
    private readonly bare: boolean,
  ) {
    super();
    // Counted before the guards, so that a field which they refuse does not move the ones after it.
    const { variableValues } = args[3];
    this.position = (fieldsSeen.get(variableValues) ?? 0) + 1;
    fieldsSeen.set(variableValues, this.position);
  }

  /** `invoke` runs the guards, the interceptors, the resolver and the filters. */
  async resolve(invoke: Invoke): Promise<unknown> {
    const result = await invoke(...withCall(this.args, this)).then(
      // GraphQL takes an error that is returned, as filters do, for one that is thrown.
      (value) => (value instanceof Error ? failed(value) : { values: [value] }),
      failed,
    );
    this.isAnswered = true;
    const { attempt, replayed, refusal } = this;
    if (attempt) {
      const status = statusOfRun(attempt, result);
      await record(attempt, status, this.settings, this.codec, () => this.settled(result)).catch(
        (error: unknown) => Promise.reject(this.toError(error)),
      );
    } else if (refusal && !replayed) {
      // An interceptor or a filter may reword a refusal, but the caller always gets an error with our code.
      const { extensions } = Object(result.failure?.error) as { extensions?: { code?: unknown } };
      if (extensions?.code !== refusal.code) throw new FieldError(refusal);
    }
    return unwrap(replayed ?? result);
  }

  /** Nest passes its default arguments only to a resolver with no decorated parameter, and we have added one. */
  callHandler(args: unknown[], handler: HandlerCaller): unknown {
    return handler(this.bare ? this.args : args);
  }

  toError(error: unknown): unknown {
    return error instanceof IdempotencyError ? new FieldError((this.refusal = error)) : error;
  }

  protected get request(): Request | undefined {
    const shared = this.args[2];
    return shared?.req ?? shared?.request ?? shared;
  }

  protected sentKey(): Buffer | undefined {
    const { request, position } = this;
    const own = optionalKey(this.args[1].idempotencyKey);
    if (own || !request?.headers) return own;
    // One header serves all the fields of a request. They are told apart by position and not by alias,
    // so that a retry which is spelt differently cannot run again.
    const key = readKeyHeader(request as PlatformRequest);
    return key && position > 1 ? subkey(key, String(position)) : key;
  }

  protected fingerprint(chosen: unknown): Buffer {
    const [, args, , { parentType, fieldName }] = this.args;
    return fingerprint(['graphql', parentType.name, fieldName, chosen === undefined ? args : chosen]);
  }

  protected override callerLeft(): boolean {
    return this.request?.socket?.destroyed === true;
  }

  protected replay(stored: StoredResponse, subscriber: Subscriber<unknown>): void {
    this.replayed = decodeResult(this.codec, stored);
    subscriber.error(REPLAY);
  }

  /** Field resolvers and unions go on to use the result, so it keeps the classes of the schema's types. */
  private get codec(): StepValues {
    const { values } = this.engine.codec;
    if (!codecs.has(values)) {
      const types = typeStorage
        .getObjectTypesMetadata()
        .map(({ name, target }) => ({ name: `type ${name}`, target }));
      codecs.set(values, values.keeping(types, [REJECTION]));
    }
    return codecs.get(values)!;
  }

  /** A getter may query, and must see what a transactional handler has written. */
  private async settled(result: CallResult): Promise<CallResult> {
    const joined = this.attempt!.run?.joined;
    const settleAll = () => Promise.all(result.values.map((value) => settledValue(value, this.codec)));
    return { ...result, values: await (joined?.isOpen ? joined.enter(settleAll) : settleAll()) };
  }
}
