import { unescape } from 'node:querystring';
import type { PlatformRequest } from './platform.js';

/** Method, path, query and body. Stored fingerprints depend on this shape. */
export function payloadOf(request: PlatformRequest, body: unknown): unknown {
  const url = request.originalUrl ?? request.url ?? '';
  const mark = url.indexOf('?');
  const [path, query] = mark < 0 ? [url, []] : [url.slice(0, mark), sortedQuery(url.slice(mark + 1))];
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
