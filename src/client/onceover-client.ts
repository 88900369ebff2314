import { OnceoverError } from './error.js';
import {
  IdempotentClient,
  type CallOptions,
  type IdempotentClientOptions,
  type ReadOptions,
  type Reply,
} from './idempotent-client.js';
import { member } from './retry-table.js';
import type {
  Balance,
  Catalogue,
  LedgerPage,
  LedgerQuery,
  Usage,
  UsageQuery,
  Verification,
  VerificationRequest,
} from './types.js';

export interface OnceoverClientOptions extends IdempotentClientOptions {
  apiKey: string;
}

export interface VerifyOptions extends CallOptions {
  /** A decimal string. If the call can cost more, it is refused with `price_above_limit`. A replay never is. */
  maxCharge?: string;
}

/** The verification service's client. */
export class OnceoverClient extends IdempotentClient {
  constructor({ apiKey, ...options }: OnceoverClientOptions) {
    if (!apiKey?.trim()) throw new TypeError('`apiKey` is missing');
    super({ ...options, headers: { ...options.headers, authorization: `Bearer ${apiKey.trim()}` } });
  }

  async verify(
    request: VerificationRequest,
    { maxCharge, ...options }: VerifyOptions = {},
  ): Promise<Verification> {
    const headers = maxCharge === undefined ? undefined : { 'max-charge': maxCharge };
    return bodyWith(
      'results',
      await this.request('POST', '/v1/verifications', { json: request, headers, ...options }),
    );
  }

  /** One of your calls again, by the `id` of its response, for as long as its key is kept. */
  async verification(id: string, options: ReadOptions = {}): Promise<Verification> {
    return bodyWith(
      'results',
      await this.request('GET', `/v1/verifications/${encodeURIComponent(id)}`, options),
    );
  }

  async balance(options: ReadOptions = {}): Promise<Balance> {
    return bodyWith('available', await this.request('GET', '/v1/balance', options));
  }

  async products(options: ReadOptions = {}): Promise<Catalogue> {
    return bodyWith('products', await this.request('GET', '/v1/products', options));
  }

  async usage(query: UsageQuery = {}, options: ReadOptions = {}): Promise<Usage> {
    return bodyWith('usage', await this.request('GET', withQuery('/v1/usage', query), options));
  }

  async ledger(query: LedgerQuery = {}, options: ReadOptions = {}): Promise<LedgerPage> {
    return bodyWith('entries', await this.request('GET', withQuery('/v1/ledger', query), options));
  }

  /** Every matching entry. For a long ledger, raise `attemptTimeoutMs` and `deadlineMs`. */
  async ledgerCsv(query: LedgerQuery = {}, options: ReadOptions = {}): Promise<string> {
    const reply = await this.request<string>(
      'GET',
      withQuery('/v1/ledger', { ...query, format: 'csv' }),
      options,
    );
    return checkedBody(reply, reply.headers.get('content-type')?.startsWith('text/csv'));
  }
}

function withQuery(path: string, query: object): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  return given.length > 0 ? `${path}?${new URLSearchParams(given).toString()}` : path;
}

function bodyWith<T>(field: string, reply: Reply<T>): T {
  return checkedBody(reply, member(reply.body, field) !== undefined);
}

/** A redirect, or a sign-in page with status 200, must not pass for the service's answer. */
function checkedBody<T>({ status, body, key, attempts }: Reply<T>, isOurs: boolean | undefined): T {
  if (status === 200 && isOurs) return body;
  throw new OnceoverError(`The server answered ${status}, but not as Onceover does. Check the URL`, {
    code: 'invalid_response',
    key,
    uncertain: key !== undefined,
    retryable: false,
    attempts,
    status,
    body,
  });
}
