import type { OutgoingHttpHeaders } from 'node:http';
import type { StoredHeaders } from '../../codec/record-codec.js';

/** These describe the response itself, whoever set them. */
const DESCRIPTIVE =
  /^(content-(type|language|location|disposition|range|encoding)|location|etag|last-modified)$/;

/** These belong to one connection, one caller's credentials or one moment. */
const PER_EXCHANGE =
  /^(date|connection|keep-alive|transfer-encoding|trailer|content-length|server-timing|x-response-time|trace(parent|state|response)|idempotent-replayed)$|^access-control-|cookie|authorization|token|csrf|xsrf|rate-?limit|(request|correlation|trace)-id$/;

/**
 * The headers that a replay repeats: the descriptive ones, and those that the handler added. What was
 * there `before` it ran came from middleware and guards, which run again for a replay.
 */
export function headersToStore(sent: OutgoingHttpHeaders, before: OutgoingHttpHeaders): StoredHeaders {
  const stored: StoredHeaders = {};
  for (const name in sent) {
    const value = sent[name]!;
    if (DESCRIPTIVE.test(name) || (value !== before[name] && !PER_EXCHANGE.test(name))) {
      stored[name] = typeof value === 'number' ? String(value) : value;
    }
  }
  return stored;
}

/** The headers that stay when the body is swapped for another. */
export function headersOfExchange(current: OutgoingHttpHeaders): OutgoingHttpHeaders {
  const kept: OutgoingHttpHeaders = {};
  // The new length must come last: after one, Node refuses a Content-Disposition that is not ASCII.
  for (const name in current)
    if (name !== 'content-length' && !DESCRIPTIVE.test(name)) kept[name] = current[name];
  return kept;
}
