import type { ExecutionContext } from '@nestjs/common';
import type { Subscriber } from 'rxjs';
import type { StoredResponse } from '../codec/record-codec.js';
import { keyBytes, optionalKey, scopeBytes } from '../codec/record-key.js';
import { Attempt } from '../core/attempt.js';
import type { Call } from '../core/lifecycle.js';
import type { UnrecordedExecution } from '../core/unrecorded-execution.js';
import type { Engine } from '../engine.js';
import type { RouteSettings } from '../options.js';
import { traceOutcome } from '../tracing.js';

export type HandlerCaller = (args: unknown[]) => unknown;

/**
 * One call of a protected handler, from its key to its answer. Each transport has a subclass, which keeps the answer
 * back until it has finished the attempt.
 */
export abstract class ProtectedCall {
  /** Set once the call owns its key. An outer interceptor that retries runs the handler again within it. */
  attempt?: Attempt;
  /** Set in its place, for a call without a key. */
  keyless?: UnrecordedExecution;
  protected key?: Buffer;
  // These three are unset until `begin`.
  protected context!: ExecutionContext;
  protected settings!: RouteSettings;
  protected engine!: Engine;

  /** What the options `scope`, `key`, `payload` and `describe` are given. */
  protected abstract readonly request: unknown;
  /** The caller has already been answered, for instance by an interceptor's timeout. */
  protected abstract readonly isAnswered: boolean;
  /** The key of a route that has no `key` option. */
  protected abstract sentKey(): Buffer | undefined;
  /** `chosen` is what the `payload` option gave. It stands in for the body unless it is undefined. */
  protected abstract fingerprint(chosen: unknown): Buffer | Promise<Buffer>;
  protected abstract replay(stored: StoredResponse, subscriber: Subscriber<unknown>): void;
  /** The caller has hung up, where the transport can tell. */
  protected callerLeft?(): boolean;

  /** Our errors become the kind that this transport's filters know. Others pass. */
  abstract toError(error: unknown): unknown;
  /** The pipes have passed. Returns the handler's result, as Nest is to get it. */
  abstract callHandler(args: unknown[], handler: HandlerCaller): unknown;
  handlerEnded?(failure?: { error: unknown }): void;
  /** The handler will not run for this call. */
  discard?(): void;

  /** Claims the key, or answers `subscriber` with a replay. Resolves to whether the handler is to run. */
  async begin(
    context: ExecutionContext,
    settings: RouteSettings,
    engine: Engine,
    subscriber: Subscriber<unknown>,
  ): Promise<boolean> {
    this.context = context;
    this.settings = settings;
    this.engine = engine;
    this.key = settings.key ? optionalKey(await this.select(settings.key)) : this.sentKey();
    if (!this.key && !settings.required) {
      traceOutcome('no_key');
      if (settings.mode === 'transactional') this.open(Attempt.withoutKey(engine, settings));
      else this.keyless = engine.unrecordedExecution(settings);
      return true;
    }

    const key = keyBytes(this.key);
    const account = this.select(settings.scope);
    const scope = scopeBytes(typeof account === 'object' ? await account : account);
    // If `payload` gives undefined, as for a raw body that was not kept, the body is used. Otherwise all payloads
    // would be equal.
    const chosen = settings.payload && (await this.select(settings.payload));
    const fingerprint = this.fingerprint(chosen);
    const call = {
      scope,
      key,
      fingerprint: Buffer.isBuffer(fingerprint) ? fingerprint : await fingerprint,
      policy: settings,
      label: settings.describe && (await this.label()),
      callerLeft: () => subscriber.closed || this.callerLeft?.() === true,
      waitMs: settings.waitMs,
    };
    const begun = await this.claim(call, chosen);

    if (subscriber.closed || this.isAnswered) {
      if (begun instanceof Attempt) await begun.cancel();
      subscriber.complete();
      return false;
    }
    traceOutcome(begun instanceof Attempt ? 'executed' : 'replayed');
    if (begun instanceof Attempt) this.open(begun);
    else this.replay(begun, subscriber);
    return begun instanceof Attempt;
  }

  protected claim(call: Call, _chosen: unknown): Promise<Attempt | StoredResponse> {
    return this.engine.lifecycle.begin(call);
  }

  protected open(attempt: Attempt): void {
    this.attempt = attempt;
  }

  /** Calls the option `key`, `scope` or `payload`. */
  protected select<T>(option: (request: unknown, context: ExecutionContext) => T): T {
    return option(this.request, this.context);
  }

  /** A label is only for operators, and is taken before validation, so an error in `describe` refuses nothing. */
  private async label(): Promise<string | undefined> {
    try {
      return (await this.settings.describe!(this.request, this.context))?.toString();
    } catch (error) {
      return `describe() threw ${(error as Error | undefined)?.name}`;
    }
  }
}
