import type { StoredHeaders, StoredResponse } from './codec/record-codec.js';

/**
 * What an `onCommit` write throws to turn its request down after all. It counts as `release()`: nothing is
 * committed or stored, and over HTTP the caller gets this answer in place of the handler's.
 */
export class Refusal extends Error {
  override readonly name = 'Refusal';

  constructor(
    readonly status: number,
    readonly body: object,
    readonly headers: StoredHeaders = {},
  ) {
    super(`The request was refused with status ${status}`);
  }

  get response(): StoredResponse {
    const headers = { 'content-type': 'application/json; charset=utf-8', ...this.headers };
    return { status: this.status, headers, body: Buffer.from(JSON.stringify(this.body)) };
  }
}
