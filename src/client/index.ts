export type { Fetch, FetchInit } from './attempt.js';
export { OnceoverError } from './error.js';
export {
  IdempotentClient,
  type CallOptions,
  type IdempotentClientOptions,
  type ReadOptions,
  type Reply,
  type RequestOptions,
} from './idempotent-client.js';
export { deriveKey } from './keys.js';
export { OnceoverClient, type OnceoverClientOptions, type VerifyOptions } from './onceover-client.js';
export type * from './types.js';
