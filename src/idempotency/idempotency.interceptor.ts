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
import { scopeBytes } from './codec/record-key.js';
import { Attempt } from './core/attempt.js';
import { Engine } from './engine.js';
import { asHandlerError, IdempotencyError } from './errors.js';
import type { Execution } from './execution.js';
import {
  CALL_ARGUMENT,
  EXCHANGE,
  EXECUTION,
  GATE,
  slotsOf,
  type Gate,
} from './transports/handler-arguments.js';
import type { RouteSettings } from './options.js';
import { ProtectedRoutes } from './protected-routes.js';
import { Refusal } from './refusal.js';
import { traceOutcome, traceRefusal } from './tracing.js';
import { boundObservable } from './transaction/bound-observable.js';
import { outsideTransaction } from './transaction/hooks.js';
import { heldCallOf } from './transports/call/held-call.js';
import type { Exchange } from './transports/exchange.js';
import { httpTransport } from './transports/http/http-transport.js';
import type { Transport } from './transports/transport.js';

const NO_KEY = Symbol('no key');

/** The innermost interceptor of an `@Idempotent()` route. It claims the key, then replays or lets the handler run. */
@Injectable()
export class IdempotencyInterceptor implements NestInterceptor {
  // Without the module, the guard stops the boot with a plainer error than Nest's own.
  constructor(
    @Optional() private readonly engine: Engine,
    @Optional() private readonly routes: ProtectedRoutes,
  ) {}

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const transport = context.getType() === 'http' ? httpTransport : heldCallOf(context).transport;
    const settings = this.routes.settingsFor(context);
    if (!settings) return this.runUnrecorded(transport, context, next);

    return boundObservable((subscriber) => {
      const fail = (error: unknown) => subscriber.error(transport.toError(context, error));
      // An outer interceptor that retries subscribes again, within the same attempt.
      const earlier = slotsOf(context)[EXCHANGE] as Exchange | undefined;
      if (earlier) return this.run(earlier, context, settings, next, subscriber, fail);

      this.begin(transport, context, settings, subscriber).then(
        (exchange) => {
          if (exchange === NO_KEY)
            return void this.runUnrecorded(transport, context, next, settings).subscribe(subscriber);
          if (!exchange) return transport.discard?.(context, this.engine.events);
          slotsOf(context)[EXCHANGE] = exchange;
          this.run(exchange, context, settings, next, subscriber, fail);
        },
        (error: unknown) => {
          traceRefusal(error);
          transport.discard?.(context, this.engine.events);
          fail(error);
        },
      );
    });
  }

  private async begin(
    transport: Transport,
    context: ExecutionContext,
    settings: RouteSettings,
    subscriber: Subscriber<unknown>,
  ) {
    transport.enter?.(context, settings, this.engine.pending);
    const key = transport.key(
      context,
      settings.key && { key: await select(settings.key, transport, context) },
    );
    if (!key && !settings.required) {
      traceOutcome('no_key');
      if (settings.mode !== 'transactional') return NO_KEY;
      const { context: shared, codec } = this.engine;
      return transport.open(context, Attempt.withoutKey(shared, settings), settings, codec.values);
    }
    if (!key) throw new IdempotencyError('idempotency_key_required', 'An idempotency key is required.');

    const account = select(settings.scope, transport, context);
    const scope = scopeBytes(typeof account === 'object' ? await account : account);
    // If `payload` gives undefined, as for a raw body that was not kept, the body is used. Otherwise all payloads
    // would be equal.
    const chosen = settings.payload && (await select(settings.payload, transport, context));
    const fingerprint = transport.fingerprint(context, chosen);
    const call = {
      scope,
      key,
      fingerprint: Buffer.isBuffer(fingerprint) ? fingerprint : await fingerprint,
      policy: settings,
      label: settings.describe && (await labelOf(settings, transport.request(context), context)),
      callerLeft: () => subscriber.closed || transport.callerLeft?.(context) === true,
      waitMs: settings.waitMs,
    };
    const begun = await (transport.begin?.(context, call, chosen, this.engine) ??
      this.engine.lifecycle.begin(call));

    const { values } = this.engine.codec;
    if (subscriber.closed || transport.isAnswered(context)) {
      if (begun instanceof Attempt) await begun.cancel();
      return subscriber.complete();
    }
    traceOutcome(begun instanceof Attempt ? 'executed' : 'replayed');
    if (begun instanceof Attempt) return transport.open(context, begun, settings, values);
    return transport.replay(context, begun, settings, subscriber, values);
  }

  /** The handler is never unsubscribed from: once it has started, a shutdown waits for its end. */
  private run(
    exchange: Exchange,
    context: ExecutionContext,
    settings: RouteSettings,
    next: CallHandler,
    subscriber: Subscriber<unknown>,
    fail: (error: unknown) => void,
  ): void {
    const run = exchange.attempt.newRun();
    giveArguments(context, run, (args, invoke) => {
      run.start();
      exchange.handlerStarts?.(args);
      return exchange.adopt ? exchange.adopt(invoke()) : invoke();
    });
    subscriber.add(() => run.interrupt());
    run.onCutOff = fail;

    const values: unknown[] = [];
    const emit = (how: 'returned' | 'threw') => {
      exchange.handlerEnded?.(how);
      for (const value of values) subscriber.next(value);
    };
    const error = (thrown: unknown) =>
      // Its transaction has been rolled back, so filters and the interceptors that handle the error do ordinary work.
      void outsideTransaction(async () => {
        await run.threw(thrown);
        emit('threw');
        fail(asHandlerError(thrown, settings.handler));
      });
    const complete = () => {
      // A wrapper of the handler may have answered, or have dropped the argument by which we see it start.
      run.started = true;
      run.returned();
      emit('returned');
      subscriber.complete();
    };
    // The outer interceptors go on from here, so their work joins a transactional handler's too.
    const starting = run.within(() =>
      next.handle().subscribe({ next: (value) => values.push(value), complete, error }),
    );
    if (starting instanceof Promise) starting.catch(error);
  }

  private runUnrecorded(
    transport: Transport,
    context: ExecutionContext,
    next: CallHandler,
    settings?: RouteSettings,
  ): Observable<unknown> {
    const execution = this.engine.unrecordedExecution(settings);
    const watch = settings && transport.watchKeyless?.(context, execution, settings);
    giveArguments(context, execution, (_args, invoke) => {
      watch?.handlerStarts();
      return invoke();
    });
    return next.handle().pipe(
      concatMap((value) => execution.commit().then(() => value)),
      concatWith(defer(() => execution.commit()).pipe(ignoreElements())),
      catchError((error) =>
        throwError(() => (error instanceof Refusal ? transport.toError(context, error) : error)),
      ),
      tap(watch),
    );
  }
}

/** Calls the option `key`, `scope` or `payload`. */
function select<T>(
  option: (request: unknown, context: ExecutionContext) => T,
  transport: Transport,
  context: ExecutionContext,
): T {
  try {
    return option(transport.request(context), context);
  } catch (error) {
    transport.optionThrew?.(context, error);
    throw error;
  }
}

/**
 * A label is only for operators, and is taken before validation, so an error in `describe` does not refuse the
 * request.
 */
async function labelOf(
  { describe }: RouteSettings,
  request: unknown,
  context: ExecutionContext,
): Promise<string | undefined> {
  try {
    return (await describe!(request, context))?.toString();
  } catch (error) {
    return `describe() threw ${(error as Error | undefined)?.name}`;
  }
}

/** `start` is called once the pipes have passed, and calls the handler through `invoke`. */
function giveArguments(
  context: ExecutionContext,
  execution: Execution,
  start: (args: unknown[], invoke: () => unknown) => unknown,
): void {
  const gate: Gate = (handler, instance, given, bare) => {
    // Nest passes its default arguments only to a resolver with no decorated parameter, and we have added one.
    const args =
      bare && context.getType<string>() === 'graphql' ? context.getArgs().slice(0, CALL_ARGUMENT) : given;
    return start(args, () => handler.apply(instance, args));
  };
  const slots = slotsOf(context);
  slots[EXECUTION] = execution;
  slots[GATE] = gate;
}
