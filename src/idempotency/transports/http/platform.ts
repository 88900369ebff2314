import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';

/** What the requests of Express, Fastify and Nest's Node platform have in common. */
export interface PlatformRequest extends Pick<IncomingMessage, 'method' | 'url' | 'headers'> {
  raw?: IncomingMessage;
  originalUrl?: string;
  body?: unknown;
  /** In an app created with `rawBody: true`. */
  rawBody?: Buffer;
}

export interface PlatformResponse {
  raw?: ServerResponse;
  statusCode: number;
  getHeaders(): OutgoingHttpHeaders;
}

const MULTIPART = /^multipart\//i;

export function rawRequestOf(request: PlatformRequest): IncomingMessage {
  return request.raw ?? (request as IncomingMessage);
}

export function isMultipart({ headers }: PlatformRequest): boolean {
  return MULTIPART.test(headers['content-type'] ?? '');
}

export function rawResponseOf(response: PlatformResponse): ServerResponse {
  return response.raw ?? (response as ServerResponse);
}

export function isClosed(raw: ServerResponse): boolean {
  // Under HTTP/2 it is the response's stream that knows.
  return ((raw as { stream?: { destroyed: boolean } }).stream ?? raw).destroyed;
}
