import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';

export const REQUEST_ID_HEADER = 'x-request-id';

/** A caller's id is logged, so it must be short, need no escaping, and be neither an API key nor a possible phone number. */
const SAFE_REQUEST_ID = /^(?!.*oo_)(?=.*[A-Za-z])[\w.-]{1,64}$/;

export function requestIdOf({ headers }: IncomingMessage): string {
  const given = headers[REQUEST_ID_HEADER];
  return typeof given === 'string' && SAFE_REQUEST_ID.test(given) ? given : randomUUID();
}
