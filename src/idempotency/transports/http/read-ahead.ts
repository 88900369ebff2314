import type { OutgoingHttpHeaders } from 'node:http';
import { Readable } from 'node:stream';
import { isUint8Array } from 'node:util/types';
import { StreamableFile } from '@nestjs/common';

const tagOf = (value: unknown) => Object.prototype.toString.call(value).slice(8, -1);

export function isStream(value: unknown): value is object {
  if (typeof value !== 'object' || value === null) return false;
  if (value instanceof StreamableFile) return true;
  if (!(Symbol.toStringTag in value)) return value instanceof Readable && value.readableFlowing === null;
  return ['AsyncGenerator', 'ReadableStream', 'Response'].includes(tagOf(value));
}

/**
 * Platforms destroy a stream when its client hangs up, and send a partial body when it fails. So a returned stream
 * is read first, as part of the handler's work: either its content can be stored, or the handler counts as failed.
 * `result` is the same kind of stream, with the same content, for Nest to send. `response` is what Nest would send,
 * if the stream gives text or bytes.
 */
export async function readAhead(value: object, limitBytes: number) {
  const file = value instanceof StreamableFile ? value : undefined;
  const web = tagOf(value) === 'Response' ? (value as Response) : undefined;
  const source = (file?.getStream() ?? (web ? web.body : value)) as AsyncIterable<unknown> | null;
  if (!source) return { result: value };

  // Streams of the old style, such as some archivers', cannot be iterated.
  const iterable = Symbol.asyncIterator in source ? source : new Readable().wrap(source);
  const iterator = iterable[Symbol.asyncIterator]() as AsyncIterator<unknown>;
  const chunks: unknown[] = [];
  const parts: Buffer[] = [];
  let whole = false;
  try {
    for (let bytes = 0; bytes <= limitBytes;) {
      const { done, value: chunk } = (await iterator.next()) as { done?: boolean; value: unknown };
      if ((whole = done === true)) break;
      if (typeof chunk !== 'string' && !isUint8Array(chunk)) {
        chunks.push(chunk);
        break;
      }
      // A copy, because a source may reuse its buffer.
      const part = typeof chunk === 'string' ? Buffer.from(chunk) : Buffer.copyBytesFrom(chunk);
      chunks.push(typeof chunk === 'string' ? chunk : part);
      parts.push(part);
      bytes += part.length;
    }
  } catch (cause) {
    // The error is wrapped, because its own status, such as an upstream 503, could be taken to mean that nothing
    // was done.
    throw new Error('The stream that the handler returned failed', { cause });
  }

  const again = chunksThen(chunks, iterator);
  const headers: OutgoingHttpHeaders = {
    'content-type': typeof chunks[0] === 'string' ? 'text/plain; charset=utf-8' : 'application/octet-stream',
  };
  let result: unknown = again;
  if (file) {
    const { type, disposition } = file.getHeaders();
    Object.assign(headers, { 'content-type': type }, disposition && { 'content-disposition': disposition });
    result = new StreamableFile(Readable.from(again, { objectMode: false }), file.options).setErrorHandler(
      file.errorHandler,
    );
  } else if (web) {
    Object.assign(headers, Object.fromEntries(web.headers));
    result = new Response(ReadableStream.from(again) as ReadableStream<Uint8Array>, web);
  } else if (value instanceof Readable) {
    result = Readable.from(again, { objectMode: value.readableObjectMode });
  } else if (tagOf(value) === 'ReadableStream') {
    result = ReadableStream.from(again);
  }
  if (parts.length < chunks.length) return { result };
  return { result, response: { status: web?.status, headers, body: Buffer.concat(parts), whole } };
}

/** Not a generator, which would leave `rest` open if it were dropped before its first chunk. */
function chunksThen(chunks: unknown[], rest: AsyncIterator<unknown>): AsyncIterableIterator<unknown> {
  let index = 0;
  const close = async () => {
    await rest.return?.();
    return { done: true, value: undefined } as const;
  };
  return {
    next: async () => (index < chunks.length ? { done: false, value: chunks[index++] } : rest.next()),
    return: close,
    [Symbol.asyncIterator]() {
      return this;
    },
  };
}
