import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';

export const REQUEST_ID_HEADER = 'x-request-id';

/** Short, with nothing to escape, and neither an API key nor a bare number, which could be a phone's. */
const SAFE_REQUEST_ID = /^(?!.*oo_)(?=.*[A-Za-z])[\w.-]{1,64}$/;

export function requestIdOf({ headers }: IncomingMessage): string {
  const given = headers[REQUEST_ID_HEADER];
  return typeof given === 'string' && SAFE_REQUEST_ID.test(given) ? given : randomUUID();
}
