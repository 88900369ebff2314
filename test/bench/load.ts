import { randomUUID } from 'node:crypto';
import { Client, type Dispatcher } from 'undici';
import { spreadOf } from './report.js';

export interface Shot {
  /** `null` sends none. */
  key?: string | null;
  body?: string | Buffer;
  headers?: Record<string, string>;
}

export interface Target {
  url: string;
  path: string;
  method?: 'GET' | 'POST';
  /** The next request. Its key is a random UUID unless it names one. */
  next: () => Shot;
  status: number;
  /** What every answer must contain. */
  marker: string;
  /** A status that may come now and then, and is not counted. */
  tolerate?: number;
}

/** Makes one call and checks its answer. Resolves to false for a call that does not count. */
export type Caller = (() => Promise<boolean | void>) & { close?: () => unknown };

export interface Sample {
  calls: number;
  perSecond: number;
  medianMs: number;
  p99Ms: number;
}

/** One keep-alive connection. It uses undici's lowest level, because the load shares the cores. */
export function httpCaller({ url, path, method = 'POST', next, status, marker, tolerate }: Target): Caller {
  const client = new Client(url);
  const call = () =>
    new Promise<boolean>((resolve, reject) => {
      const { key = randomUUID(), body, headers } = next();
      const chunks: Buffer[] = [];
      let seen = 0;
      const handler: Dispatcher.DispatchHandler = {
        onConnect() {},
        onHeaders: (code) => ((seen = code), true),
        onData: (chunk) => (chunks.push(Buffer.from(chunk)), true),
        onError: reject,
        onComplete() {
          const answer = Buffer.concat(chunks);
          if (seen === status && answer.includes(marker)) resolve(true);
          else if (seen === tolerate) resolve(false);
          else
            reject(
              new Error(`Expected ${status} with ${marker}, got ${seen} ${answer.toString('utf8', 0, 300)}`),
            );
        },
      };
      const all = { 'content-type': 'application/json', 'idempotency-key': key ?? undefined, ...headers };
      client.dispatch({ path, method, headers: all, body }, handler);
    });
  return Object.assign(call, { close: () => client.close() });
}

/** A closed loop: each connection sends its next request when it has an answer. */
export async function drive(connect: () => Caller, connections: number, seconds: number): Promise<Sample> {
  const latencies: number[] = [];
  const start = performance.now();
  const end = start + seconds * 1000;
  await Promise.all(
    Array.from({ length: connections }, async () => {
      const call = connect();
      try {
        for (let sent = performance.now(); sent < end; sent = performance.now()) {
          if ((await call()) !== false) latencies.push(performance.now() - sent);
        }
      } finally {
        await call.close?.();
      }
    }),
  );
  const elapsedS = (performance.now() - start) / 1000;
  const sorted = Float64Array.from(latencies).sort();
  const at = (share: number) => sorted[Math.floor(share * sorted.length)] ?? NaN;
  return { calls: sorted.length, perSecond: sorted.length / elapsedS, medianMs: at(0.5), p99Ms: at(0.99) };
}

/** Makes `count` calls, 64 at a time. */
export async function repeat(connect: () => Caller, count: number): Promise<void> {
  let left = count;
  await Promise.all(
    Array.from({ length: 64 }, async () => {
      const call = connect();
      while (left-- > 0) await call();
      await call.close?.();
    }),
  );
}

/** The median of `times` runs. */
export async function millisecondsOf(times: number, work: () => Promise<unknown>): Promise<number> {
  const durations = [];
  while (durations.length < times) {
    const start = performance.now();
    await work();
    durations.push(performance.now() - start);
  }
  return spreadOf(durations).median;
}

/** Goes round a list. */
export function cycle<T>(items: readonly T[]): () => T {
  let index = 0;
  return () => items[index++ % items.length]!;
}
