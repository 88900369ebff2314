import type { ExecutionContext } from '@nestjs/common';
import type { Subscriber } from 'rxjs';
import type { StoredResponse } from '../codec/record-codec.js';
import type { StepValues } from '../codec/step-value.js';
import type { Attempt } from '../core/attempt.js';
import type { Events } from '../core/events.js';
import type { Call } from '../core/lifecycle.js';
import type { PendingWork } from '../core/pending-work.js';
import type { UnrecordedExecution } from '../core/unrecorded-execution.js';
import type { Engine } from '../engine.js';
import type { RouteSettings } from '../options.js';
import type { Exchange } from './exchange.js';

/** Follows a call that has no key: the start of its handler, and its end once its writes have committed. */
export interface KeylessWatch {
  handlerStarts(): void;
  complete(): void;
  error(error: unknown): void;
}

/** All that differs between HTTP, microservices and GraphQL. */
export interface Transport {
  /** The call has passed its guards, and is about to be checked. */
  enter?(context: ExecutionContext, settings: RouteSettings, pending: PendingWork): void;
  /** What the options `scope`, `key` and `payload` are given. */
  request(context: ExecutionContext): unknown;
  /** One of those options has thrown synchronously. */
  optionThrew?(context: ExecutionContext, error: unknown): void;
  /** The key of the record. `chosen` holds what the `key` option gave, if that is set. */
  key(context: ExecutionContext, chosen?: { key: unknown }): Buffer | undefined;
  /** `chosen` is what the `payload` option gave. It stands in for the body unless it is undefined. */
  fingerprint(context: ExecutionContext, chosen: unknown): Buffer | Promise<Buffer>;
  /** Takes the place of `Lifecycle.begin`, for a transport that adds rules of its own to it. */
  begin?(
    context: ExecutionContext,
    call: Call,
    chosen: unknown,
    engine: Engine,
  ): Promise<Attempt | StoredResponse>;
  /** The caller has already been answered, for instance by an interceptor's timeout. */
  isAnswered(context: ExecutionContext): boolean;
  /** The caller has hung up, where the transport can tell. */
  callerLeft?(context: ExecutionContext): boolean;
  open(context: ExecutionContext, attempt: Attempt, settings: RouteSettings, values: StepValues): Exchange;
  watchKeyless?(
    context: ExecutionContext,
    execution: UnrecordedExecution,
    settings: RouteSettings,
  ): KeylessWatch;
  replay(
    context: ExecutionContext,
    stored: StoredResponse,
    settings: RouteSettings,
    subscriber: Subscriber<unknown>,
    values: StepValues,
  ): void;
  /** Our errors become the kind that this transport's filters know. Others pass. */
  toError(context: ExecutionContext, error: unknown): unknown;
  /** The handler will not run for this call. */
  discard?(context: ExecutionContext, events: Events): void;
}
