import { afterOrOnAbort, attempt, type Answer, type Fetch, type RequestBody } from './attempt.js';
import { OnceoverError } from './error.js';
import { keyHeader, randomKey } from './keys.js';
import { pauseMs, type Failure } from './retry-table.js';

export interface Limits {
  /** For the whole call, with every attempt and pause. 60 s by default, long enough to outlast a crash. */
  deadlineMs?: number;
  /** For one attempt. 15 s by default. */
  attemptTimeoutMs?: number;
}

export interface IdempotentClientOptions extends Limits {
  /** Where the server is. It may end in a path prefix. */
  url: string;
  /** Sent with every request. */
  headers?: Record<string, string>;
  fetch?: Fetch;
}

export interface ReadOptions extends Limits {
  signal?: AbortSignal;
}

export interface CallOptions extends ReadOptions {
  /** Your own key, or one from `deriveKey`. Without it, the call makes a random one. */
  key?: string;
}

export interface RequestOptions extends CallOptions {
  /** Serialised once, so that every attempt sends the same bytes. */
  json?: unknown;
  /** A body that is not JSON. Do not change it while the call runs. */
  body?: RequestBody;
  headers?: Record<string, string>;
}

export interface Reply<T> extends Answer {
  body: T;
  key: string | undefined;
  attempts: number;
}

const DEFAULT_LIMITS = { deadlineMs: 60_000, attemptTimeoutMs: 15_000 };
const READS = new Set(['GET', 'HEAD', 'OPTIONS']);

/** Calls any `@Idempotent()` route, and retries with one key until the answer is final. */
export class IdempotentClient {
  readonly #url: string;
  /** Private, so that logging the client does not print its credentials. */
  readonly #headers: Record<string, string>;
  readonly #limits: Required<Limits>;
  readonly #fetch: Fetch;

  constructor(options: IdempotentClientOptions) {
    this.#url = baseUrl(options.url);
    this.#headers = checkedHeaders(options.headers);
    this.#limits = checkedLimits(options, DEFAULT_LIMITS);
    this.#fetch = options.fetch ?? ((url, init) => fetch(url, init as RequestInit));
  }

  /** Resolves with any answer below 400. Once something may have been sent, it rejects only with `OnceoverError`. */
  async request<T = unknown>(method: string, path: string, options: RequestOptions = {}): Promise<Reply<T>> {
    const { signal } = options;
    const { deadlineMs, attemptTimeoutMs } = checkedLimits(options, this.#limits);
    const { key, init } = this.#prepare(method.toUpperCase(), options);
    const url = `${this.#url}${path.startsWith('/') ? '' : '/'}${path}`;
    const deadline = performance.now() + deadlineMs;
    let attempts = 0;
    let uncertain = false;
    const giveUp = ({ reason, conclusive: _, ...failure }: Omit<Failure, 'uncertain'>) =>
      new OnceoverError(reason, { ...failure, key, uncertain, attempts });

    while (!signal?.aborted) {
      const timeoutMs = Math.max(1, Math.min(attemptTimeoutMs, deadline - performance.now()));
      const outcome = await attempt(this.#fetch, url, init, timeoutMs, signal);
      attempts++;
      if (!('reason' in outcome)) return { key, attempts, ...outcome } as Reply<T>;

      // A refusal covers only its own attempt: an earlier one that timed out may still be running.
      uncertain = key !== undefined && !outcome.conclusive && (uncertain || outcome.uncertain);
      if (!outcome.retryable) throw giveUp(outcome);
      if (signal?.aborted) break;

      const pause = pauseMs(attempts, outcome.retryAfterMs);
      if (performance.now() + pause >= deadline) throw giveUp(outcome);
      await new Promise<void>((resolve) => afterOrOnAbort(pause, signal, resolve));
    }
    throw giveUp({ code: 'aborted', reason: 'The call was aborted', retryable: true, cause: signal?.reason });
  }

  #prepare(method: string, options: RequestOptions) {
    // On Node 20, an object that starts as a spread and then grows costs several times as much.
    const headers: Record<string, string> = Object.assign({}, this.#headers, checkedHeaders(options.headers));
    let { body } = options;
    if (options.json !== undefined) {
      if (body !== undefined) throw new TypeError('Give `json` or `body`, not both');
      body = JSON.stringify(options.json);
      headers['content-type'] ??= 'application/json';
    }
    if (READS.has(method)) {
      if (body !== undefined) throw new TypeError(`A ${method} request has no body`);
      return { key: undefined, init: { method, headers } };
    }
    const key = options.key ?? randomKey();
    headers['idempotency-key'] = keyHeader(key);
    return { key, init: { method, headers, body } };
  }
}

function baseUrl(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search) {
    throw new TypeError('The URL must be like http://127.0.0.1:3000, with no credentials and no query');
  }
  return url.origin + url.pathname.replace(/\/$/, '');
}

/** `fetch` would refuse a bad header on every attempt, and quote its value, which may be a secret. */
function checkedHeaders(headers: Record<string, string> = {}): Record<string, string> {
  const checked: Record<string, string> = {};
  for (const [name, value] of Object.entries(headers)) {
    if (!/^[\w!#$%&'*+.^`|~-]+$/.test(name) || /[^\t -~\x80-\xff]/.test(value)) {
      throw new TypeError(`The ${JSON.stringify(name)} header has a character that HTTP does not allow`);
    }
    checked[name.toLowerCase()] = value;
  }
  if ('idempotency-key' in checked) throw new TypeError('Pass the key as `key`, not as a header');
  return checked;
}

function checkedLimits(given: Limits, defaults: Required<Limits>): Required<Limits> {
  const { deadlineMs = defaults.deadlineMs, attemptTimeoutMs = defaults.attemptTimeoutMs } = given;
  if (!(deadlineMs > 0 && attemptTimeoutMs > 0)) {
    throw new RangeError('`deadlineMs` and `attemptTimeoutMs` must be above zero');
  }
  return { deadlineMs, attemptTimeoutMs };
}
