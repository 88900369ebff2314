import { isRecord, Optional, Text, VERDICTS } from '../catalog/index.js';
import { httpRemote, unusable } from './http-remote.js';
import { asCode, failed, settled, unknown, type Answer, type Details } from './outcome.js';
import { readSecret, HttpRoute, type Adapter, type Env } from './vendor.js';

/** Twenty products' details must fit in one stored response. */
const MAX_DETAILS_BYTES = 32 * 1024;
const MAX_DETAILS_DEPTH = 16;

/** A team's own checker. */
export class OwnChecker extends HttpRoute {
  override timeout_ms = 5000;
  override concurrency = 1024;

  @Optional()
  @Text('the name of an environment variable', /^[A-Z_][A-Z\d_]*$/)
  token_env?: string;

  open(env: Env): Adapter {
    const { pathname, search } = new URL(this.url);
    const headers = ['content-type', 'application/json'];
    if (this.token_env) headers.push('authorization', `Bearer ${readSecret(env, this.token_env)}`);
    return {
      remote: httpRemote(this, {
        request: (identifier, product, key) => ({
          method: 'POST',
          path: pathname + search,
          headers: [...headers, 'idempotency-key', key],
          body: JSON.stringify({ product, identifier }),
        }),
        read,
      }),
    };
  }
}

function read(status: number, body: Details): Answer {
  const details = body.details ?? {};
  if (status !== 200 || body.error || !isRecord(details)) return unusable(status);
  if (isDeeperThan(details, MAX_DETAILS_DEPTH)) return failed('response_too_deep');
  if (Buffer.byteLength(JSON.stringify(details)) > MAX_DETAILS_BYTES) return failed('response_too_large');
  if (body.verdict === 'unknown') return unknown(asCode(details.reason) ?? 'no_verdict', details);
  const verdict = VERDICTS.find((known) => known === body.verdict);
  return verdict ? settled(verdict, details) : unusable(status);
}

function isDeeperThan(value: unknown, levels: number): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return levels === 0 || Object.values(value).some((member) => isDeeperThan(member, levels - 1));
}
