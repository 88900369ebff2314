import type { Answer } from './attempt.js';
import type { OnceoverErrorFields } from './error.js';

/** What a failed attempt means for the call. Here `uncertain` is about this attempt alone. */
export interface Failure extends Omit<OnceoverErrorFields, 'key' | 'attempts'> {
  reason: string;
  /** This is the key's stored outcome, so it ends any doubt that earlier attempts left. */
  conclusive?: boolean;
}

/** Any other 503 may come from a proxy that had already passed the request on. */
const NOTHING_RAN = new Set(['realtime_route_unavailable', 'idempotency_store_unavailable']);

const NEVER_CONNECTED = new Set(['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN', 'UND_ERR_CONNECT_TIMEOUT']);

/** A handshake that failed for good: a certificate that is not trusted, or a port that does not speak TLS. */
const TLS_REFUSED = /CERT|^UNABLE_TO_VERIFY_LEAF_SIGNATURE$|^ERR_SSL_WRONG_VERSION_NUMBER$/;

const FIRST_BACKOFF_MS = 200;
const MAX_BACKOFF_MS = 5_000;

export const TIMED_OUT = {
  code: 'timeout',
  reason: 'No answer came in time',
  retryable: true,
  uncertain: true,
};

export function connectionFailure(error: unknown): Failure {
  // `fetch` says only "fetch failed", and keeps the socket's error as the cause.
  const cause = member(error, 'cause') ?? error;
  const code = text(cause, 'code') ?? '';
  const refused = TLS_REFUSED.test(code);
  return {
    code: 'network_error',
    reason: `The connection failed: ${text(cause, 'message') || code || 'no reason was given'}`,
    retryable: !refused,
    uncertain: !refused && !NEVER_CONNECTED.has(code),
    cause: error,
  };
}

export function refusal({ status, headers, body, replayed }: Answer): Failure {
  // An app's exception filter may drop the body's code, or put its own there.
  const code = headers.get('idempotency-error') ?? text(body, 'code') ?? 'http_error';
  const running = status === 409 && code === 'request_in_progress';
  const isServerFailure = status === 408 || status >= 500;
  const final = replayed || headers.get('x-should-retry') === 'false';
  const message = member(body, 'message');
  const reason = Array.isArray(message) ? message.join('; ') : text(body, 'message');
  return {
    code,
    reason: reason ?? `The server answered ${status}`,
    retryable: !final && (running || isServerFailure || status === 429),
    uncertain: running || (isServerFailure && !(status === 503 && NOTHING_RAN.has(code))),
    conclusive: replayed && !isServerFailure,
    retryAfterMs: parseRetryAfter(headers.get('retry-after')),
    status,
    body,
  };
}

function parseRetryAfter(header: string | null): number | undefined {
  if (header === null) return undefined;
  const ms = /^\d+(\.\d+)?$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return ms > 0 ? ms : undefined;
}

/** Never less than `Retry-After`. The random part keeps callers that failed together from returning together. */
export function pauseMs(attempts: number, retryAfterMs: number | undefined): number {
  const half = Math.min(FIRST_BACKOFF_MS * 2 ** (attempts - 1), MAX_BACKOFF_MS) / 2;
  return (retryAfterMs ?? half) + Math.random() * half;
}

export function member(value: unknown, name: string): unknown {
  return typeof value === 'object' && value !== null ? Reflect.get(value, name) : undefined;
}

function text(value: unknown, name: string): string | undefined {
  const found = member(value, name);
  return typeof found === 'string' ? found : undefined;
}
