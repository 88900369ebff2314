import { AsyncResource } from 'node:async_hooks';
import {
  Injectable,
  Optional,
  type CallHandler,
  type ExecutionContext,
  type NestInterceptor,
} from '@nestjs/common';
import {
  catchError,
  concatMap,
  concatWith,
  defer,
  ignoreElements,
  Observable,
  tap,
  throwError,
  type Subscriber,
} from 'rxjs';
import type { UnrecordedExecution } from './core/unrecorded-execution.js';
import { Engine } from './engine.js';
import { asHandlerError } from './errors.js';
import { handleThrough } from './handler-gate.patch.js';
import { ProtectedRoutes } from './protected-routes.js';
import { Refusal } from './refusal.js';
import { traceRefusal } from './tracing.js';
import { outsideTransaction } from './transaction/hooks.js';
import { CALL, CALL_ARGUMENT, slotsOf } from './transports/handler-arguments.js';
import { HttpCall } from './transports/http/http-call.js';
import { ProtectedCall } from './transports/protected-call.js';

/** The innermost interceptor of an `@Idempotent()` route. It claims the key, then replays or lets the handler run. */
@Injectable()
export class IdempotencyInterceptor implements NestInterceptor {
  // Without the module, the guard stops the boot with a plainer error than Nest's own.
  constructor(
    @Optional() private readonly engine: Engine,
    @Optional() private readonly routes: ProtectedRoutes,
  ) {}

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const call = callOf(context);
    const settings = this.routes.settingsFor(context);
    if (!settings) return runUnrecorded(call, this.engine.unrecordedExecution(), context, next);

    const start = (subscriber: Subscriber<unknown>) => {
      // An outer interceptor that retries subscribes again.
      if (call.attempt) return runAttempt(call, context, next, subscriber);
      call.begin(context, settings, this.engine, subscriber).then(
        (isToRun) => {
          if (!isToRun) call.discard?.();
          else if (call.attempt) runAttempt(call, context, next, subscriber);
          else runUnrecorded(call, call.keyless!, context, next).subscribe(subscriber);
        },
        (error: unknown) => {
          traceRefusal(error);
          call.discard?.();
          subscriber.error(call.toError(error));
        },
      );
    };
    // Nest 11 subscribes in another async context, where a transaction that an outer interceptor opened cannot be seen.
    const here = new AsyncResource('onceover.intercept');
    return new Observable((subscriber) => here.runInAsyncScope(start, undefined, subscriber));
  }
}

function callOf(context: ExecutionContext): ProtectedCall {
  const call =
    context.getType() === 'http'
      ? (slotsOf(context)[CALL] ??= new HttpCall(context.getArgByIndex(0), context.getArgByIndex(1)))
      : context.getArgByIndex<unknown>(CALL_ARGUMENT);
  if (call instanceof ProtectedCall) return call;
  throw new Error(
    `${context.getClass().name}.${context.getHandler().name} has @Idempotent(), which cannot protect a "${context.getType()}" call here`,
  );
}

/** The handler is never unsubscribed from: once it has started, a shutdown waits for its end. */
function runAttempt(
  call: ProtectedCall,
  context: ExecutionContext,
  next: CallHandler,
  subscriber: Subscriber<unknown>,
): void {
  const run = call.attempt!.newRun();
  const fail = (error: unknown) => subscriber.error(call.toError(error));
  subscriber.add(() => run.interrupt());
  run.onCutOff = fail;

  const values: unknown[] = [];
  const emit = (failure?: { error: unknown }) => {
    call.handlerEnded?.(failure);
    for (const value of values) subscriber.next(value);
  };
  const error = (thrown: unknown) =>
    // Its transaction has been rolled back, so filters and the interceptors that handle the error do ordinary work.
    void outsideTransaction(async () => {
      await run.threw(thrown);
      emit({ error: thrown });
      fail(asHandlerError(thrown, run.ownership.policy.handler));
    });
  const complete = () => {
    // A wrapper of the handler may have answered in its place.
    run.started = true;
    run.returned();
    emit();
    subscriber.complete();
  };
  // The outer interceptors go on from here, so their work joins a transactional handler's too.
  const starting = run.within(() =>
    handleThrough(context, next, run, (args, handler) => {
      run.start();
      return call.callHandler(args, handler);
    }).subscribe({ next: (value) => values.push(value), complete, error }),
  );
  if (starting instanceof Promise) starting.catch(error);
}

function runUnrecorded(
  call: ProtectedCall,
  execution: UnrecordedExecution,
  context: ExecutionContext,
  next: CallHandler,
): Observable<unknown> {
  return handleThrough(context, next, execution, (args, handler) => call.callHandler(args, handler)).pipe(
    concatMap((value) => execution.commit().then(() => value)),
    concatWith(defer(() => execution.commit()).pipe(ignoreElements())),
    catchError((error) => throwError(() => (error instanceof Refusal ? call.toError(error) : error))),
    tap({ complete: () => call.handlerEnded?.(), error: (error: unknown) => call.handlerEnded?.({ error }) }),
  );
}
