import type { CallHandler, CanActivate, ExecutionContext, NestInterceptor } from '@nestjs/common';
import { concatMap, concatWith, defer, ignoreElements, Observable, type Subscriber } from 'rxjs';
import { heldCallOf } from './transports/call/held-call.js';
import type { Engine } from './engine.js';
import { asHandlerError, IdempotencyError } from './errors.js';
import { httpTransport } from './transports/http/http-transport.js';
import { readKeyHeader } from './transports/http/key-header.js';
import type { PlatformRequest } from './transports/http/platform.js';
import { noteUpload } from './transports/http/upload-cleanup.js';
import { Attempt } from './core/attempt.js';
import { scopeBytes } from './codec/record-key.js';
import { routeSettings, withDefaults, type RouteSettings } from './options.js';
import { PassThroughEngine } from './testing/pass-through-engine.js';
import { attachExchange, exchangeOf, type Exchange } from './transports/exchange.js';
import { skips, type Route } from './transports/route.js';
import type { Transport } from './transports/transport.js';

const NO_KEY = Symbol('no key');

const ignore = () => undefined;

/** The last guard and the innermost interceptor of a route. It claims the key, then replays or lets the handler run. */
export class IdempotencyInterceptor implements CanActivate, NestInterceptor {
  /** Absent where an app's tests have turned protection off. */
  protected readonly settings?: RouteSettings;
  private readonly setsWait: boolean;

  constructor(
    private readonly engine: Engine,
    private readonly route: Route,
  ) {
    const options = withDefaults(route.shared, route.own ?? {});
    this.setsWait = options.waitMs !== undefined;
    if (!((engine as unknown) instanceof PassThroughEngine))
      this.settings = routeSettings(engine.settings, options);
    if (this.settings?.key) engine.hasKeySelector = true;
  }

  /** Refuses a bad header before an upload is read. It claims nothing: a pipe may still refuse. */
  canActivate(context: ExecutionContext): boolean {
    const { settings } = this;
    if (!settings || context.getType() !== 'http') return true;
    const request = context.getArgByIndex<PlatformRequest>(0);
    noteUpload(request);
    if (settings.key || skips(this.route, request.method)) return true;
    try {
      if (!readKeyHeader(request) && settings.required)
        throw new IdempotencyError('idempotency_key_required');
      return true;
    } catch (error) {
      throw httpTransport.toError(context, error);
    }
  }

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const { settings } = this;
    const http = context.getType() === 'http';
    const transport = http ? httpTransport : heldCallOf(context).transport;
    if (!settings || (http && skips(this.route, context.getArgByIndex<PlatformRequest>(0).method)))
      return this.runUnrecorded(context, next);

    return new Observable((subscriber) => {
      const fail = (error: unknown) => subscriber.error(transport.toError(context, error));
      // An outer interceptor that retries subscribes again, within the same attempt.
      const earlier = exchangeOf(context);
      if (earlier?.attempt instanceof Attempt) return this.run(earlier, next, subscriber, fail);

      this.begin(transport, context, settings, subscriber).then(
        (exchange) => {
          if (exchange === NO_KEY) return void this.runUnrecorded(context, next).subscribe(subscriber);
          if (!exchange) return transport.discard?.(context);
          attachExchange(context, exchange);
          this.run(exchange, next, subscriber, fail);
        },
        (error: unknown) => {
          transport.discard?.(context);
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
    const request = transport.request(context);
    const key = transport.key(context, settings.key && { key: await settings.key(request, context) });
    if (!key && !settings.required) return NO_KEY;
    if (!key) throw new IdempotencyError('idempotency_key_required', 'An idempotency key is required.');

    const account = settings.scope(request, context);
    const scope = scopeBytes(typeof account === 'object' ? await account : account);
    // A selector that finds nothing, as for a raw body that was not kept, must not make all payloads equal.
    const chosen = settings.payload && (await settings.payload(request, context));
    const fingerprint = transport.fingerprint(context, chosen);
    const outcome = await this.engine.lifecycle.begin({
      scope,
      key,
      fingerprint: Buffer.isBuffer(fingerprint) ? fingerprint : await fingerprint,
      resumable: settings.resumable,
      retentionMs: settings.retentionMs,
      waitMs:
        transport.waitMs && !this.setsWait
          ? transport.waitMs(context, this.engine.settings)
          : settings.waitMs,
    });

    const { values } = this.engine.codec;
    const answered = subscriber.closed || transport.isAnswered(context);
    if (outcome instanceof Attempt) {
      if (!answered) return transport.open(context, outcome, settings, values);
      await outcome.cancel();
    }
    if (answered) subscriber.complete();
    else transport.replay(context, outcome as Exclude<typeof outcome, Attempt>, settings, subscriber, values);
    return undefined;
  }

  /** The handler is never unsubscribed from: once it has started, a shutdown waits for its end. */
  private run(
    exchange: Exchange,
    next: CallHandler,
    subscriber: Subscriber<unknown>,
    fail: (error: unknown) => void,
  ) {
    const { pending } = this.engine;
    const values: unknown[] = [];
    let running = true;
    const end = (how: 'returned' | 'threw', error?: unknown) => {
      running = false;
      exchange.handlerEnded(how, error);
      pending.leave();
      for (const value of values) subscriber.next(value);
    };
    pending.enter();
    subscriber.add(() => {
      if (running) exchange.interrupt();
    });
    next.handle().subscribe({
      next: (value) => values.push(value),
      complete: () => {
        end('returned');
        subscriber.complete();
      },
      error: (error) => {
        end('threw', error);
        fail(asHandlerError(error, this.route.name));
      },
    });
  }

  private runUnrecorded(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const attempt = this.engine.unrecordedExecution();
    attachExchange(context, {
      attempt,
      adopt: (result) => result,
      handlerStarts: ignore,
      handlerEnded: ignore,
      interrupt: ignore,
    });
    return next.handle().pipe(
      concatMap((value) => attempt.commit().then(() => value)),
      concatWith(defer(() => attempt.commit()).pipe(ignoreElements())),
    );
  }
}
