import type { StoredResponse } from '../codec/record-codec.js';
import type { Scope } from '../options.js';

export interface KeyAddress {
  scope: Scope;
  /** Bytes name a key that is not UTF-8. */
  key: string | Buffer;
}

/**
 * - `running`: an attempt holds the lease.
 * - `resumable`: the last attempt failed or died, and the next retry goes on from its steps.
 * - `unknown`: the attempt died and cannot resume. It waits for an operator.
 * - `completed`: retries get the stored response.
 */
export type KeyState = 'running' | 'resumable' | 'unknown' | 'completed';

export interface KeyDetails extends KeyAddress {
  scope: string;
  state: KeyState;
  executionId: string;
  attempts: number;
  createdAt: Date;
  /** When the last attempt ended, or its lease ran out. */
  endedAt?: Date;
  expiresAt: Date;
  /** The saved steps of a key that is not completed. */
  steps: Map<string, unknown>;
  response?: StoredResponse;
  /** The steps or the response cannot be decrypted or are damaged, and are left out. */
  unreadable: boolean;
}

export interface KeyQuery {
  scope?: Scope;
  /** The `cursor` of the page before. */
  cursor?: string;
  /** Default: 100. */
  limit?: number;
}

export interface KeyPage {
  keys: KeyDetails[];
  /** Absent on the last page. */
  cursor?: string;
}

export interface ResolvedResponse {
  status: number;
  headers?: Record<string, string | string[]>;
  /** Bytes and text are sent as they are, and anything else as JSON. */
  body?: unknown;
}
