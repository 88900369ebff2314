import { connectionFailure, refusal, TIMED_OUT, type Failure } from './retry-table.js';

export type RequestBody = string | Uint8Array | Blob | FormData | URLSearchParams;

export interface FetchInit {
  method: string;
  headers: Record<string, string>;
  body?: RequestBody;
  redirect: 'manual';
  signal: AbortSignal;
}

export interface ResponseHeaders {
  get(name: string): string | null;
}

/** The part of `fetch` that the client uses. The global one fits, and so does a leaner one. */
export type Fetch = (
  url: string,
  init: FetchInit,
) => Promise<{ status: number; headers: ResponseHeaders; arrayBuffer(): Promise<ArrayBufferLike> }>;

export interface Answer {
  status: number;
  headers: ResponseHeaders;
  /** Parsed JSON, a string for text, bytes for anything else, and `undefined` when there is none. */
  body: unknown;
  replayed: boolean;
}

const MAX_TIMER_MS = 2 ** 31 - 1;

/** Sends once and reads the whole answer, within the time given. */
export async function attempt(
  fetch: Fetch,
  url: string,
  init: Pick<FetchInit, 'method' | 'headers' | 'body'>,
  timeoutMs: number,
  signal: AbortSignal | undefined,
): Promise<Answer | Failure> {
  // AbortSignal.any would do, but on Node 20 it leaks for as long as the caller's signal lives.
  const controller = new AbortController();
  const cancel = afterOrOnAbort(timeoutMs, signal, () => controller.abort());
  try {
    // Following a redirect would turn the POST into a GET, or take the key to another server.
    const response = await fetch(url, { redirect: 'manual', signal: controller.signal, ...init });
    const { status, headers } = response;
    const body = decode(new Uint8Array(await response.arrayBuffer()), headers.get('content-type') ?? '');
    const answer = { status, headers, body, replayed: headers.get('idempotent-replayed') === 'true' };
    return status < 400 ? answer : refusal(answer);
  } catch (error) {
    return controller.signal.aborted ? TIMED_OUT : connectionFailure(error);
  } finally {
    cancel();
  }
}

/** Calls `fn` after `ms`, or sooner if the signal aborts. Returns a function that cancels the call. */
export function afterOrOnAbort(ms: number, signal: AbortSignal | undefined, fn: () => void): () => void {
  const cancel = () => {
    clearTimeout(timer);
    signal?.removeEventListener('abort', fire);
  };
  const fire = () => {
    cancel();
    fn();
  };
  const timer = setTimeout(fire, Math.min(ms, MAX_TIMER_MS));
  signal?.addEventListener('abort', fire);
  return cancel;
}

const utf8 = new TextDecoder();

function decode(bytes: Uint8Array, contentType: string): unknown {
  if (bytes.length === 0) return undefined;
  if (!/^[^;]*[/+]json\s*(;|$)/i.test(contentType)) {
    return /^text\//i.test(contentType) ? utf8.decode(bytes) : bytes;
  }
  const text = utf8.decode(bytes);
  try {
    return JSON.parse(text);
  } catch {
    // The status still says what happened, and a retry would only replay these bytes.
    return text;
  }
}
