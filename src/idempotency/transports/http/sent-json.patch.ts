import type { EventEmitter } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { Readable } from 'node:stream';

/** This is more than body parsers accept by default. The rest of a larger body is not kept. */
const MAX_BYTES = 8 * 1024 * 1024;

const SENT = Symbol('sent JSON');

type Watched = IncomingMessage & { [SENT]?: { chunks: Buffer[]; bytes: number } };

function keepAndPush(this: Watched, chunk: Buffer | null): boolean {
  const sent = this[SENT]!;
  if (chunk && (sent.bytes += chunk.length) <= MAX_BYTES) sent.chunks.push(chunk);
  return Readable.prototype.push.call(this, chunk);
}

/**
 * Keeps the bytes of JSON bodies as they arrive, because the parser rounds large numbers and drops its text.
 * Requests without a key header are left alone, unless `mayUseKeyOption` says that their route may not need one.
 */
export function watchJsonBodies(server: EventEmitter, mayUseKeyOption: (url: string) => boolean): void {
  server.prependListener('request', (request: Watched) => {
    if (request.headers['idempotency-key'] === undefined && !mayUseKeyOption(request.url!)) return;
    if (!request.headers['content-type']?.includes('json')) return;
    request[SENT] = { chunks: [], bytes: 0 };
    request.push = keepAndPush;
  });
}

export function sentJsonOf(request: IncomingMessage): Buffer {
  return Buffer.concat((request as Watched)[SENT]?.chunks ?? []);
}
