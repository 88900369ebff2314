import { errorBody } from '../../codec/error-response.js';
import { isAbsent } from '../../codec/record-key.js';
import { statusOf } from '../../codec/stored-error.js';
import type { IdempotencyError } from '../../errors.js';
import type { CallResult } from '../call/call-result.js';
import type { Disposition } from './disposition.js';

/** What the contexts of Nest's transports, and of those modelled on them, say of a message. */
export interface MessageContext {
  getMessage?(): { headers?: object; properties?: { headers?: object } } | undefined;
  /** MQTT 5's user properties are its headers. */
  getPacket?(): { properties?: { userProperties?: object } } | undefined;
  getPattern?(): unknown;
  getSubject?(): unknown;
  getTopic?(): unknown;
  getChannel?(): unknown;
}

const HEADER = 'idempotency-key';

export function keyHeaderIn(headers: object | undefined): unknown {
  return Object.entries(headers ?? {}).find(([name]) => name.toLowerCase() === HEADER)?.[1];
}

/** A message as one handler gets it. This is all that TCP, Redis and MQTT need; the other transports extend it. */
export class Message<Context = MessageContext | undefined> {
  /** Nobody waits for a reply. */
  readonly isEvent: boolean;
  /** The broker can be made to deliver it again. */
  readonly isRedeliverable: boolean = false;
  /** The transport runs a handler that has failed again, even an unprotected one. */
  readonly retriesFailures: boolean = false;

  constructor(
    readonly data: unknown,
    readonly context: Context,
    readonly hasEventHandler: boolean,
  ) {
    this.isEvent = hasEventHandler;
  }

  handlerStarts?(): void;
  handlerEnded?(): void;
  /** Whether the handler has asked, in its transport's own way, to be run again. */
  asksForRetry?(error: unknown): boolean;
  /** A result in a form that can be stored. `fromStored` undoes it. */
  toStored?(result: CallResult): CallResult;
  fromStored?(result: CallResult, status: number): CallResult;
  /** What version 0.1 read in place of `key()`, where that differs. */
  formerKey?(): string | undefined;

  /** Tells the broker to keep further messages for other consumers, where it can. */
  get stopIntake(): (() => Promise<unknown>) | undefined {
    return undefined;
  }

  /** The handler has told its transport that it did not handle the message, without throwing. */
  get isDeclined(): boolean {
    return false;
  }

  /** Where it was sent, which for a pattern with wildcards is part of its meaning. */
  get destination(): unknown {
    const context = this.context as MessageContext | undefined;
    return (
      context?.getSubject?.() ?? context?.getTopic?.() ?? context?.getPattern?.() ?? context?.getChannel?.()
    );
  }

  /** Where the broker keeps it, for the log. */
  get position(): string {
    return '';
  }

  /** The data's `idempotencyKey`, or else the header. */
  key(): unknown {
    const stated = (this.data as { idempotencyKey?: unknown } | null | undefined)?.idempotencyKey;
    const key = this.isUnset(stated) ? this.keyHeader() : stated;
    return Buffer.isBuffer(key) && key.length === 0 ? undefined : key;
  }

  /** Called before the guards. Returns the context that they and the handler are given. */
  open(): Context {
    return this.context;
  }

  statusOf(error: unknown): number {
    return statusOf(error);
  }

  /** A refusal as the caller gets it. `shaped` is what the app's filters made of it. */
  refusal(error: IdempotencyError, shaped?: unknown): object {
    const { statusCode, code, ...text } = errorBody(error);
    const facts = { statusCode, code, ...(error.retryAfterS && { retryAfter: error.retryAfterS }) };
    const isPlain = Object(shaped) === shaped && Object.getPrototypeOf(shaped) === Object.prototype;
    return { ...(isPlain ? (shaped as object) : { status: 'error', ...text }), ...facts };
  }

  /** Acknowledges or rejects the message, now that the outcome is durable. Returns the result for Nest's server. */
  settle(disposition: Disposition): CallResult | Promise<CallResult> {
    return disposition.result;
  }

  protected isUnset(field: unknown): boolean {
    return isAbsent(field) || (Buffer.isBuffer(field) && field.length === 0);
  }

  protected keyHeader(): unknown {
    const context = this.context as MessageContext | undefined;
    if (context?.getPacket) return keyHeaderIn(context.getPacket()?.properties?.userProperties);
    const message = context?.getMessage?.();
    return keyHeaderIn(message?.headers ?? message?.properties?.headers);
  }
}
