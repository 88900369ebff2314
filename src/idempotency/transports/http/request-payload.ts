import { unescape } from 'node:querystring';
import { fingerprint } from '../../codec/fingerprint.js';
import { IdempotencyError } from '../../errors.js';
import { isMultipart, rawRequestOf, type PlatformRequest } from './platform.js';
import { sentJsonOf } from './sent-json.patch.js';
import { uploadOf } from './uploads.js';

/** `chosen` is what the route's `payload` option gave. It stands in for the body unless it is undefined. */
export function fingerprintRequest(request: PlatformRequest, chosen: unknown): Buffer | Promise<Buffer> {
  // An option that returns just the body may be looking at one that nobody has parsed.
  const usesBody = chosen === undefined || chosen === request.body;
  const checking = usesBody ? refuseUnreadBody(request) : undefined;
  return checking ? checking.then(() => fingerprintOf(request, chosen)) : fingerprintOf(request, chosen);
}

function fingerprintOf(request: PlatformRequest, chosen: unknown): Buffer | Promise<Buffer> {
  if (chosen !== undefined) return fingerprint(payloadOf(request, chosen));
  if (isMultipart(request))
    return uploadOf(request).then((upload) => fingerprint(payloadOf(request, upload)));
  const parsed = fingerprint(payloadOf(request, request.body));
  return holdsLargeNumber(request.body) ? fingerprint([parsed, withExactNumbers(request)]) : parsed;
}

/** Method, path, query and body. Stored fingerprints depend on this shape. */
function payloadOf(request: PlatformRequest, body: unknown): unknown {
  const url = request.originalUrl ?? request.url ?? '';
  const queryAt = url.indexOf('?');
  const [path, query] =
    queryAt < 0 ? [url, []] : [url.slice(0, queryAt), sortedQuery(url.slice(queryAt + 1))];
  return [request.method, path, query, body];
}

/** The sort is stable, so parameters of one name keep their order. `a[]` and `a[0]` are one name. */
function sortedQuery(query: string): string[] {
  return query
    .split('&')
    .filter(Boolean)
    .map((pair) => ({ pair, name: unescape(pair.split('=', 1)[0]!).replace(/\[\d*\].*/s, '') }))
    .sort((a, b) => (a.name < b.name ? -1 : Number(a.name > b.name)))
    .map(({ pair }) => pair);
}

/** For these content types, an empty parsed value does not mean that the body was skipped. */
const MAY_BE_EMPTY = /^(application\/([\w.-]+\+)?json|application\/x-www-form-urlencoded|multipart\/)/i;

/** Refuses a body that was sent and not parsed. It gives a promise only if it must wait to find out. */
function refuseUnreadBody(request: PlatformRequest): Promise<void> | undefined {
  const { headers, body } = request;
  if (!isEmpty(body)) return undefined;
  const raw = rawRequestOf(request);
  if (body !== undefined && raw.readableDidRead && MAY_BE_EMPTY.test(headers['content-type'] ?? ''))
    return undefined;

  const length = headers['content-length'];
  const unstated =
    length === undefined && (headers['transfer-encoding'] !== undefined || raw.httpVersionMajor === 2);
  if (Number(length) > 0 || (unstated && raw.readableDidRead)) refuseUnparsed();
  if (!unstated || raw.readableEnded) return undefined;
  if (raw.destroyed) refuseUnparsed();

  // Only its first bytes, or its end, can tell whether there is a body of unstated length.
  return new Promise<void>((resolve) => {
    const look = () => {
      raw.off('readable', look).off('end', look).off('close', look);
      resolve();
    };
    raw.on('readable', look).on('end', look).on('close', look);
  }).then(() =>
    raw.readableLength > 0 || (raw.destroyed && !raw.readableEnded) ? refuseUnparsed() : undefined,
  );
}

/** What a parser leaves behind when it skips a body. */
function isEmpty(body: unknown): boolean {
  if (body === undefined || body === null) return true;
  if (typeof body !== 'object' || ArrayBuffer.isView(body)) return false;
  for (const _name in body) return false;
  return Object.prototype.toString.call(body) === '[object Object]';
}

function refuseUnparsed(): never {
  throw new IdempotencyError(
    'idempotency_payload_unsupported',
    'The body cannot be compared with that of a retry, because this route has no parser for its Content-Type.',
  );
}

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

const isLarge = (value: number) => Math.abs(value) > Number.MAX_SAFE_INTEGER;

/** Call it after `fingerprint`, which refuses a body that is nested deeply enough to overflow the stack. */
function holdsLargeNumber(value: unknown): boolean {
  if (typeof value === 'number') return isLarge(value);
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return false;
  if (Array.isArray(value)) return value.some(holdsLargeNumber);
  for (const name in value) if (holdsLargeNumber((value as Record<string, unknown>)[name])) return true;
  return false;
}

/**
 * `JSON.parse` gives neighbouring integers past 2^53 one value, so only the raw body tells them apart.
 * This is the body with each such number as the text that was sent.
 */
function withExactNumbers(request: PlatformRequest): unknown {
  try {
    const text = new TextDecoder().decode(request.rawBody ?? sentJsonOf(rawRequestOf(request)));
    // Parsing first rejects unterminated strings, on which the pattern would take quadratic time.
    JSON.parse(text);
    return JSON.parse(
      text.replace(STRING_OR_NUMBER, (token) => (isLarge(Number(token)) ? `"${token}"` : token)),
    );
  } catch {
    throw new IdempotencyError(
      'idempotency_payload_unsupported',
      `The body holds a number beyond ${Number.MAX_SAFE_INTEGER}, which this route cannot read exactly. Send it as a string, or have the server create its app with rawBody: true.`,
    );
  }
}
