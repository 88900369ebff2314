import { isUtf8 } from 'node:buffer';
import type { FastifyInstance } from 'fastify';
import { ApiError } from './api-error.js';

/** Takes JSON alone, and says what is wrong with a body that is not. Fastify's parser does not say. */
export function parseJsonBodies(server: FastifyInstance): void {
  server.removeAllContentTypeParsers();
  const decoder = new TextDecoder();
  server.addContentTypeParser('application/json', { parseAs: 'buffer' }, (_request, body: Buffer, done) => {
    if (!isUtf8(body)) return done(new ApiError('invalid_request', 'The body is not UTF-8.'));
    let value: unknown;
    try {
      value = JSON.parse(decoder.decode(body));
    } catch (error) {
      const cause = (error as Error).message.toWellFormed();
      return done(new ApiError('invalid_request', `The body is not valid JSON: ${cause}`));
    }
    done(null, value);
  });
}
