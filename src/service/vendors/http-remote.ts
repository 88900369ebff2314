import type * as Undici from 'undici';
import { isRecord } from '../catalog/index.js';
import { accountRefused, failed, UNREACHABLE, unsent } from './outcome.js';
import type { Answer, Details, RouteImpact } from './outcome.js';
import type { HttpRoute, Remote } from './vendor.js';

const MAX_BODY_BYTES = 64 * 1024;

/**
 * A request written just as the server closes an idle socket is lost, and cannot be told from one that was
 * read. So unless the server says how long it keeps sockets, drop them sooner than common servers do.
 */
const IDLE_SOCKET_MS = 1000;
const MAX_IDLE_SOCKET_MS = 30_000;

const utf8 = new TextDecoder();

/** By these statuses, any vendor says that it did nothing. */
const REFUSALS: Record<number, Answer> = { 429: unsent('rate_limited'), 503: unsent('unavailable') };

/** A vendor's wire format. */
export interface Protocol {
  /** Set if this vendor refuses our account by 401 and 403, whatever the body holds: what that does to the route. */
  readonly accountRefusal?: RouteImpact;
  request(
    identifier: string,
    product: string,
    idempotencyKey: string,
  ): Pick<Undici.Dispatcher.DispatchOptions, 'method' | 'path' | 'headers' | 'body'>;
  /** `body` is empty unless the vendor sent a JSON object. */
  read(status: number, body: Details): Answer;
}

/** Sends each request at most once, follows no redirect, and knows whether a failed one ever left. */
export function httpRemote(route: HttpRoute, protocol: Protocol): Remote {
  let pool: Promise<Undici.Pool> | undefined;
  return {
    limits: route,
    async ask(identifier, product, key) {
      const request = protocol.request(identifier, product, key);
      const dispatcher = await (pool ??= openPool(route));
      return new Promise((resolve) => {
        dispatcher.dispatch(request, new Exchange(protocol, route.timeout_ms, resolve));
      });
    },
    close: async () => (await pool)?.destroy(),
  };
}

/** undici is loaded by the first call, so that the service boots without it. */
async function openPool(route: HttpRoute): Promise<Undici.Pool> {
  // A bundle that splits this CommonJS package into its own chunk gives only the default export.
  const { default: undici } = await import('undici');
  return new undici.Pool(new URL(route.url).origin, {
    connectTimeout: route.timeout_ms,
    headersTimeout: 0,
    bodyTimeout: 0,
    keepAliveTimeout: IDLE_SOCKET_MS,
    keepAliveMaxTimeout: MAX_IDLE_SOCKET_MS,
  });
}

/** The path of a base URL, ready to have `/more` added. */
export function basePath(url: string): string {
  return new URL(url).pathname.replace(/\/+$/, '');
}

/** For an answer that holds neither a verdict nor an error that the vendor documents. */
export function unusable(status: number): Answer {
  if (status === 200) return failed('bad_response');
  return failed('http_error', { http_status: status }, impactOfStatus(status));
}

/** Under these statuses, an error is about one identifier and not about the vendor. */
export function impactOfStatus(status: number): RouteImpact {
  return [200, 400, 422].includes(status) ? 'none' : 'fault';
}

class Exchange implements Undici.Dispatcher.DispatchHandler {
  private readonly timer: NodeJS.Timeout;
  private readonly chunks: Buffer[] = [];
  /** Set just before the first byte is written: until then, provably nothing was sent. */
  private controller?: Undici.Dispatcher.DispatchController;
  private status = 0;
  private bytes = 0;
  private done = false;

  constructor(
    private readonly protocol: Protocol,
    timeoutMs: number,
    private readonly resolve: (answer: Answer) => void,
  ) {
    this.timer = setTimeout(() => this.abandon('timeout'), timeoutMs);
  }

  onRequestStart(controller: Undici.Dispatcher.DispatchController): void {
    // Either we have already reported "unsent", or the pool is trying the request on a second socket.
    if (this.done || this.controller) controller.abort(new Error('request withdrawn'));
    else this.controller = controller;
  }

  onResponseStart(_: unknown, status: number): void {
    this.status = status;
  }

  onResponseData(_: unknown, chunk: Buffer): void {
    this.bytes += chunk.length;
    if (this.bytes > MAX_BODY_BYTES) this.abandon('response_too_large');
    else this.chunks.push(chunk);
  }

  onResponseEnd(): void {
    this.finish(this.protocol.read(this.status, parseObject(Buffer.concat(this.chunks))));
  }

  onResponseError(): void {
    this.finish(failed('connection_lost'));
  }

  private abandon(reason: string): void {
    this.finish(failed(reason));
    this.controller?.abort(new Error(reason));
  }

  private finish(answer: Answer): void {
    if (this.done) return;
    this.done = true;
    clearTimeout(this.timer);
    const { status, protocol } = this;
    if (protocol.accountRefusal && (status === 401 || status === 403))
      answer = accountRefused({ http_status: status }, protocol.accountRefusal);
    this.resolve(this.controller ? (REFUSALS[status] ?? answer) : UNREACHABLE);
  }
}

function parseObject(bytes: Buffer): Details {
  try {
    const value: unknown = JSON.parse(utf8.decode(bytes));
    return isRecord(value) ? value : {};
  } catch {
    return {};
  }
}
