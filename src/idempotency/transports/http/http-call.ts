import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { Readable } from 'node:stream';
import { isObservable, lastValueFrom, type Subscriber } from 'rxjs';
import { IdempotencyError } from '../../errors.js';
import { Refusal } from '../../refusal.js';
import type { Attempt } from '../../core/attempt.js';
import { errorResponse } from '../../codec/error-response.js';
import { withinLimit, type StoredResponse } from '../../codec/record-codec.js';
import { outsideTransaction } from '../../transaction/hooks.js';
import { ProtectedCall, type HandlerCaller } from '../protected-call.js';
import { REPLAY } from '../replay.js';
import { faultIn, HeldResponse, type Outgoing } from './held-response.patch.js';
import { toHttpError } from './http-error.js';
import { readKeyHeader } from './key-header.js';
import {
  isClosed,
  isMultipart,
  rawResponseOf,
  type PlatformRequest,
  type PlatformResponse,
} from './platform.js';
import { isStream, readAhead } from './read-ahead.js';
import { toOutgoing, toStored } from './representation.js';
import { fingerprintRequest } from './request-payload.js';
import { headersOfExchange } from './stored-headers.js';
import { filesOf } from './uploads.js';

/** How long a response may still be written after its handler has ended and its client has gone. */
const LAST_WRITE_MS = 1000;

const CUT_SHORT = 'was cut short';

/** A call over HTTP. Its attempt ends when the response does, and the response leaves when that is durable. */
export class HttpCall extends ProtectedCall {
  private handlerHasResponse = false;
  private readonly raw: ServerResponse;
  // These two are set with the attempt.
  private before!: OutgoingHttpHeaders;
  private held!: HeldResponse;

  constructor(
    protected readonly request: PlatformRequest,
    private readonly response: PlatformResponse,
  ) {
    super();
    this.raw = rawResponseOf(response);
  }

  callHandler(args: unknown[], handler: HandlerCaller): unknown {
    if (!this.attempt) return handler(args);
    if (!this.handlerHasResponse && args.includes(this.response)) this.watchOwnStreams();
    return this.adopt(handler(args));
  }

  override handlerEnded(failure?: object): void {
    const { attempt, held } = this;
    if (!attempt) return;
    // Nest cannot answer for a response that has begun, but none of this one has left.
    if (failure && held.head) held.supply(this.failure(CUT_SHORT), true);
    this.whenClosed(() => {
      if (!held.ready) setTimeout(() => held.ready || attempt.stopHolding(), LAST_WRITE_MS).unref();
    });
  }

  toError(error: unknown): unknown {
    return toHttpError(error, this.response, !this.attempt);
  }

  override discard(): void {
    const files = isMultipart(this.request) ? filesOf(this.request).filter(({ path }) => path) : [];
    if (files.length > 0) this.engine.events.publish('unusedUpload', { files });
  }

  protected get isAnswered(): boolean {
    return this.raw.headersSent;
  }

  protected sentKey(): Buffer | undefined {
    return readKeyHeader(this.request);
  }

  protected fingerprint(chosen: unknown): Buffer | Promise<Buffer> {
    return fingerprintRequest(this.request, chosen);
  }

  protected override callerLeft(): boolean {
    return isClosed(this.raw);
  }

  /** Answers with a stored response, whatever the rest of the pipeline goes on to send. */
  protected replay(stored: StoredResponse, subscriber: Subscriber<unknown>): void {
    const held = new HeldResponse(this.raw, 0, (sent) => {
      const headers = headersOfExchange(sent.headers);
      headers['idempotent-replayed'] = 'true';
      held.replace(this.present(stored, headers, true));
    });
    subscriber.error(REPLAY);
  }

  protected override open(attempt: Attempt): void {
    const { request, settings } = this;
    this.attempt = attempt;
    this.before = this.response.getHeaders();
    if (request.method === 'GET' || request.method === 'HEAD') {
      // A 304 in place of the response would be replayed to retries that have nothing cached.
      delete request.headers['if-none-match'];
      delete request.headers['if-modified-since'];
    }
    this.held = new HeldResponse(this.raw, settings.maxResponseBytes, (sent, whole) => {
      // A handler can also reach its response through the request.
      this.handlerHasResponse ||= attempt.run?.state === 'running' && attempt.run.joined?.isCurrent === true;
      const fault = whole && this.isCutShort(sent) ? CUT_SHORT : faultIn(sent);
      // The response's own listeners, such as an access log's, are no part of a handler that has sent it.
      const finishing = outsideTransaction(() =>
        this.finish(attempt, fault ? this.failure(fault) : sent, !!fault || whole),
      );
      finishing.catch((error: unknown) => this.raw.destroy(error as Error));
    });
  }

  /** Nest drops an Observable or a stream when the client hangs up, but it sees a promise through. */
  private adopt(result: unknown): unknown {
    if (result instanceof Promise) return result.then((value) => this.adopt(value));
    if (isObservable(result)) return lastValueFrom(result).then((value) => this.adopt(value));
    return isStream(result) ? this.adoptStream(result) : result;
  }

  private whenClosed(listener: () => void): void {
    if (isClosed(this.raw)) listener();
    else this.raw.on('close', listener);
  }

  private async adoptStream(stream: object): Promise<unknown> {
    const { result, response } = await readAhead(stream, this.settings.maxResponseBytes);
    if (response) {
      // Sending a stream takes nearly all the listeners that Node allows without a warning, and we add two.
      this.raw.setMaxListeners(this.raw.getMaxListeners() + 2);
      const { status = this.response.statusCode, body, whole } = response;
      const headers = { ...response.headers, ...this.response.getHeaders() };
      this.whenClosed(() => {
        this.attempt!.run!.returned();
        this.held.supply({ status, headers, body }, whole);
      });
    }
    return result;
  }

  /** For a handler that sends a stream itself. */
  private watchOwnStreams(): void {
    this.handlerHasResponse = true;
    this.raw.on('unpipe', (source: Readable) => this.keepPiping(source));
    if (!this.response.raw) return;
    // Fastify's reply takes a stream, and treats it as it does a returned one.
    const reply = this.response as PlatformResponse & { send(payload: unknown): unknown };
    const send = reply.send.bind(reply);
    reply.send = (payload) => {
      if (!isStream(payload)) return send(payload);
      this.adoptStream(payload)
        .catch((error: unknown) => error)
        .then((result) => void send(result))
        .catch((error: unknown) => this.raw.destroy(error as Error));
      return reply;
    };
  }

  /** Node unpipes a response whose client has gone, but the rest is still wanted for the record. */
  private keepPiping(source: Readable): void {
    if (isClosed(this.raw) && !this.held.ready && !source.readableEnded)
      process.nextTick(() => source.pipe(this.raw));
  }

  /** A handler that ends its response early, as when a piped file fails, has sent less than it announced. */
  private isCutShort({ status, headers, body }: Outgoing): boolean {
    return (
      this.handlerHasResponse &&
      Number(headers['content-length']) > body.length &&
      this.request.method !== 'HEAD' &&
      status !== 204 &&
      status !== 304
    );
  }

  private failure(fault: string): Outgoing {
    return this.errorOf(
      new IdempotencyError('idempotency_commit_failed', `The request ran, but its response ${fault}.`),
    );
  }

  private errorOf(error: IdempotencyError | Refusal): Outgoing {
    const response = error instanceof Refusal ? error.response : errorResponse(error);
    return toOutgoing(response, headersOfExchange(this.before));
  }

  private present(stored: StoredResponse, headers: OutgoingHttpHeaders, replayed: boolean): Outgoing {
    const outgoing = toOutgoing(
      stored,
      headers,
      this.request,
      this.settings.replayedField ? replayed : undefined,
    );
    if (stored.status >= 400) outgoing.headers['x-should-retry'] = 'false';
    return outgoing;
  }

  private async finish(attempt: Attempt, sent: Outgoing, whole: boolean): Promise<void> {
    const { held, settings } = this;
    let response: StoredResponse | undefined;
    const toStore = () => {
      response =
        whole && !attempt.ownership.isKeyless
          ? toStored(sent, this.before, settings.maxResponseBytes)
          : undefined;
      return withinLimit(sent.status, response, settings.maxResponseBytes);
    };
    try {
      await attempt.finish(sent.status, toStore, this.handlerHasResponse);
    } catch (error) {
      return held.replace(this.errorOf(error as IdempotencyError | Refusal));
    }
    if (response) held.replace(this.present(response, sent.headers, false));
    else if (whole) held.replace(sent);
    else held.release();
  }
}
