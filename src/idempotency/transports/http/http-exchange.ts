import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { Readable } from 'node:stream';
import { isObservable, lastValueFrom } from 'rxjs';
import { IdempotencyError } from '../../errors.js';
import { Refusal } from '../../refusal.js';
import type { Attempt } from '../../core/attempt.js';
import { errorResponse } from '../../codec/error-response.js';
import { withinLimit, type StoredResponse } from '../../codec/record-codec.js';
import { outsideTransaction } from '../../transaction/hooks.js';
import type { Exchange } from '../exchange.js';
import type { RouteSettings } from '../../options.js';
import { faultIn, HeldResponse, type Outgoing } from './held-response.patch.js';
import { isClosed, rawResponseOf, type PlatformRequest, type PlatformResponse } from './platform.js';
import { isStream, readAhead } from './read-ahead.js';
import { toOutgoing, toStored } from './representation.js';
import { headersOfExchange } from './stored-headers.js';

/** How long a response may still be written after its handler has ended and its client has gone. */
const LAST_WRITE_MS = 1000;

const CUT_SHORT = 'was cut short';

/** Answers with a stored response, whatever the rest of the pipeline goes on to send. */
export function replayOn(
  request: PlatformRequest,
  response: PlatformResponse,
  settings: RouteSettings,
  stored: StoredResponse,
): void {
  const held = new HeldResponse(rawResponseOf(response), 0, (sent) => {
    const headers = headersOfExchange(sent.headers);
    headers['idempotent-replayed'] = 'true';
    held.replace(present(request, settings, stored, headers, true));
  });
}

function present(
  request: PlatformRequest,
  settings: RouteSettings,
  stored: StoredResponse,
  headers: OutgoingHttpHeaders,
  replayed: boolean,
): Outgoing {
  const outgoing = toOutgoing(stored, headers, {
    replayed: settings.replayedField ? replayed : undefined,
    acceptEncoding: request.headers['accept-encoding'],
    method: request.method,
  });
  if (stored.status >= 400) outgoing.headers['x-should-retry'] = 'false';
  return outgoing;
}

/** An attempt over HTTP. It ends when the response does, and the response leaves when that is durable. */
export class HttpExchange implements Exchange {
  private handlerHasResponse = false;
  private readonly raw: ServerResponse;
  private readonly before: OutgoingHttpHeaders;
  private readonly held: HeldResponse;

  constructor(
    readonly attempt: Attempt,
    private readonly request: PlatformRequest,
    private readonly response: PlatformResponse,
    private readonly settings: RouteSettings,
  ) {
    this.raw = rawResponseOf(response);
    this.before = response.getHeaders();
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
        this.finish(fault ? this.failure(fault) : sent, !!fault || whole),
      );
      finishing.catch((error: unknown) => this.raw.destroy(error as Error));
    });
  }

  handlerStarts(args: readonly unknown[]): void {
    if (this.handlerHasResponse || !args.includes(this.response)) return;
    this.handlerHasResponse = true;
    this.watchOwnStreams();
  }

  /** Nest drops an Observable or a stream when the client hangs up, but it sees a promise through. */
  adopt(result: unknown): unknown {
    if (result instanceof Promise) return result.then((value) => this.adopt(value));
    if (isObservable(result)) return lastValueFrom(result).then((value) => this.adopt(value));
    return isStream(result) ? this.adoptStream(result) : result;
  }

  handlerEnded(how: 'returned' | 'threw'): void {
    // Nest cannot answer for a response that has begun, but none of this one has left.
    if (how === 'threw' && this.held.head) this.held.supply(this.failure(CUT_SHORT), true);
    this.whenClosed(() => {
      if (!this.held.ready)
        setTimeout(() => this.held.ready || this.attempt.abandon(), LAST_WRITE_MS).unref();
    });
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
        this.attempt.run!.returned();
        this.held.supply({ status, headers, body }, whole);
      });
    }
    return result;
  }

  /** For a handler that sends a stream itself. */
  private watchOwnStreams(): void {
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
    return toOutgoing(response, headersOfExchange(this.before), {});
  }

  private async finish(sent: Outgoing, whole: boolean): Promise<void> {
    const { held, settings } = this;
    let response: StoredResponse | undefined;
    const toStore = () => {
      response =
        whole && !this.attempt.ownership.isKeyless
          ? toStored(sent, this.before, settings.maxResponseBytes)
          : undefined;
      return withinLimit(sent.status, response, settings.maxResponseBytes);
    };
    try {
      await this.attempt.finish(sent.status, toStore, this.handlerHasResponse);
    } catch (error) {
      return held.replace(this.errorOf(error as IdempotencyError | Refusal));
    }
    if (response) held.replace(present(this.request, settings, response, sent.headers, false));
    else if (whole) held.replace(sent);
    else held.release();
  }
}
