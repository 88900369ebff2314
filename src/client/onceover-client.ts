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
    const sent = { json: request, headers, ...options };
    return bodyWith('results', await this.request('POST', '/v1/verifications', sent));
  }

  /** One of your calls again, by the `id` of its response, for as long as its key is kept. */
  async verification(id: string, options?: ReadOptions): Promise<Verification> {
    return bodyWith('results', await this.#read(`verifications/${encodeURIComponent(id)}`, options));
  }

  async balance(options?: ReadOptions): Promise<Balance> {
    return bodyWith('available', await this.#read('balance', options));
  }

  async products(options?: ReadOptions): Promise<Catalogue> {
    return bodyWith('products', await this.#read('products', options));
  }

  async usage(query?: UsageQuery, options?: ReadOptions): Promise<Usage> {
    return bodyWith('usage', await this.#read('usage', options, query));
  }

  async ledger(query?: LedgerQuery, options?: ReadOptions): Promise<LedgerPage> {
    return bodyWith('entries', await this.#read('ledger', options, query));
  }

  /** Every matching entry. For a long ledger, raise `attemptTimeoutMs` and `deadlineMs`. */
  async ledgerCsv(query?: LedgerQuery, options?: ReadOptions): Promise<string> {
    const reply = await this.#read<string>('ledger', options, { ...query, format: 'csv' });
    return checkedBody(reply, reply.headers.get('content-type')?.startsWith('text/csv'));
  }

  #read<T>(path: string, options: ReadOptions | undefined, query: object = {}): Promise<Reply<T>> {
    const given = Object.entries(query).filter(([, value]) => value !== undefined);
    const search = given.length > 0 ? `?${new URLSearchParams(given).toString()}` : '';
    return this.request('GET', `/v1/${path}${search}`, options);
  }
}

export function bodyWith<T>(field: string, reply: Reply<T>): T {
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
