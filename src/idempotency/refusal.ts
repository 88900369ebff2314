import type { StoredHeaders, StoredResponse } from './codec/record-codec.js';

/**
 * What an `onCommit` write throws to turn its request down after all. It counts as `release()`: nothing is
 * committed or stored, and over HTTP the caller gets this answer in place of the handler's.
 */
export class Refusal extends Error {
  override readonly name = 'Refusal';
  readonly response: StoredResponse;

  constructor(
    readonly status: number,
    readonly body: object,
    headers: StoredHeaders = {},
  ) {
    super(`The request was refused with status ${status}`);
    this.response = {
      status,
      headers: { 'content-type': 'application/json; charset=utf-8', ...headers },
      body: Buffer.from(JSON.stringify(body)),
    };
  }
}
