import { Pool, type Dispatcher } from 'undici';
import type { Fetch, FetchInit } from '../../client/index.js';

/** A `fetch` for one origin, without the web streams that take most of the global one's time. */
export function poolFetch(origin: string): Fetch {
  const pool = new Pool(origin);
  return (url, { method, headers, body, signal }: FetchInit) =>
    pool
      .request({
        path: url.slice(origin.length),
        method,
        headers,
        body: body as Dispatcher.RequestOptions['body'],
        signal,
      })
      .then((response) => ({
        status: response.statusCode,
        headers: { get: (name) => response.headers[name]?.toString() ?? null },
        arrayBuffer: () => response.body.arrayBuffer(),
      }));
}
