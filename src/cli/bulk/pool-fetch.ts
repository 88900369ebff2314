import { Pool, type Dispatcher } from 'undici';
import type { Fetch } from '../../client/index.js';

/** A `fetch` for one origin that reads each answer whole. Streams would add to the CPU time of every row. */
export function poolFetch(origin: string): Fetch {
  const pool = new Pool(origin);
  return (url, { method, headers, body, signal }) =>
    new Promise((resolve, reject) => {
      const chunks: Buffer[] = [];
      let controller: Dispatcher.DispatchController | undefined;
      let head: { status: number; headers: Record<string, string | string[] | undefined> };
      const abort = () => {
        // A request that still waits for its connection has no controller yet.
        controller?.abort(signal.reason as Error);
        reject(signal.reason);
      };
      signal.addEventListener('abort', abort);
      const request = { path: url.slice(origin.length), method, headers, body } as Dispatcher.DispatchOptions;
      pool.dispatch(request, {
        onRequestStart(started) {
          controller = started;
          if (signal.aborted) abort();
        },
        onResponseStart: (_controller, status, received) => void (head = { status, headers: received }),
        onResponseData: (_controller, chunk) => void chunks.push(chunk),
        onResponseError: (_controller, error) => reject(error),
        onResponseEnd() {
          // On Node 20 a signal survives the next garbage collection, and so would all that its listener holds.
          signal.removeEventListener('abort', abort);
          const bytes = Buffer.concat(chunks);
          resolve({
            status: head.status,
            headers: { get: (name) => head.headers[name]?.toString() ?? null },
            arrayBuffer: async () => bytes.buffer.slice(bytes.byteOffset, bytes.byteOffset + bytes.length),
          });
        },
      });
    });
}
