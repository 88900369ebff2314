import { randomUUID } from 'node:crypto';
import { send } from '../support/http.js';

export const ADMIN_TOKEN = 'an-admin-token-for-tests';
export const OPERATOR_TOKEN = 'an-operator-token-for-tests';

export const thisMonth = () => new Date().toISOString().slice(0, 7);

/** Calls the admin API of `service`. */
export function adminCaller(service: { url: string }, token = ADMIN_TOKEN) {
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const call = (method: string, path: string, body?: unknown, key: string = randomUUID()) =>
    send(`${service.url}/admin${path}`, { method, key, body, headers });
  return {
    call,
    get: (path: string) => call('GET', path),
    post: (path: string, body?: unknown, key?: string) => call('POST', path, body, key),
  };
}
