import { Pool, type Dispatcher } from 'undici';
import type { Fetch, FetchInit } from '../../client/index.js';

type Response = Awaited<ReturnType<Fetch>>;

/** A `fetch` for one origin that reads each answer whole, without the streams that take most of the global one's time. */
export function poolFetch(origin: string): Fetch {
  const pool = new Pool(origin);
  return (url, { method, headers, body, signal }: FetchInit) =>
    new Promise((resolve, reject) => {
      pool.dispatch(
        { path: url.slice(origin.length), method, headers, body: body as Dispatcher.DispatchOptions['body'] },
        new WholeResponse(signal, resolve, reject),
      );
    });
}

class WholeResponse implements Dispatcher.DispatchHandler {
  private controller: Dispatcher.DispatchController | undefined;
  private status = 0;
  private headers: Record<string, string | string[] | undefined> = {};
  private readonly chunks: Buffer[] = [];

  constructor(
    private readonly signal: AbortSignal,
    private readonly resolve: (response: Response) => void,
    private readonly reject: (error: unknown) => void,
  ) {
    signal.addEventListener('abort', this);
  }

  /** A request that still waits for its connection has no controller yet. */
  handleEvent(): void {
    this.controller?.abort(this.signal.reason as Error);
    this.reject(this.signal.reason);
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.controller = controller;
    if (this.signal.aborted) controller.abort(this.signal.reason as Error);
  }

  onResponseStart(_controller: unknown, status: number, headers: WholeResponse['headers']): void {
    this.status = status;
    this.headers = headers;
  }

  onResponseData(_controller: unknown, chunk: Buffer): void {
    this.chunks.push(chunk);
  }

  onResponseEnd(): void {
    // On Node 20 a signal outlives the next collection, and so would all that its listener holds.
    this.signal.removeEventListener('abort', this);
    const { status, headers } = this;
    const bytes = Buffer.concat(this.chunks);
    this.resolve({
      status,
      headers: { get: (name) => headers[name]?.toString() ?? null },
      arrayBuffer: async () => bytes.buffer.slice(bytes.byteOffset, bytes.byteOffset + bytes.length),
    });
  }

  onResponseError(_controller: unknown, error: Error): void {
    this.reject(error);
  }
}
