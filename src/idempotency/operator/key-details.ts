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
 * - `recovered`: the same, and its `@Recoverable` work has been done without the caller.
 * - `abandoned`: the same, and nobody has come back for a lease, or the tries at recovery have run out.
 * - `unknown`: the attempt died and cannot resume. It waits for an operator.
 * - `completed`: retries get the stored response.
 */
export type KeyState = Exclude<KeyFilter, 'failed'>;

/** `failed` picks the completed keys that replay a 5xx, a 429 or a 408. */
export const KEY_FILTERS = [
  'running',
  'resumable',
  'recovered',
  'abandoned',
  'unknown',
  'completed',
  'failed',
] as const;
export type KeyFilter = (typeof KEY_FILTERS)[number];

export interface KeyDetails extends KeyAddress {
  scope: string;
  state: KeyState;
  executionId: string;
  attempts: number;
  /** `Controller.method`. This, `instance` and `label` are absent from keys that version 0.1 wrote. */
  handler?: string;
  /** The host name and process id of the latest attempt. */
  instance?: string;
  /** What the option `describe` gave. */
  label?: string;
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
  /** Only keys that start with this text. */
  keyPrefix?: string;
  state?: KeyFilter | readonly KeyFilter[];
  /** Only keys that were first used at least this long ago. */
  olderThanMs?: number;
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

/**
 * For a gauge or a health check. An age counts from the key's first use, and is 0 if there is no such key. `deferred`
 * counts the deferred calls that are waiting or running, and `abandoned` includes those whose tries have run out.
 */
export type KeyStats = Record<
  'running' | 'unknown' | 'abandoned' | 'failed' | 'deferred',
  { count: number; oldestAgeMs: number }
>;

/** A call of a `@Deferred` method that has not yet succeeded. */
export interface DeferredCall {
  id: string;
  name: string;
  /** `overdue` is due for a minute and not started, as after a rename. `abandoned` has run out of tries. */
  state: 'waiting' | 'overdue' | 'abandoned';
  tries: number;
  createdAt: Date;
}

export interface DeferredQuery {
  /** Default: `abandoned` and `overdue`. */
  state?: DeferredCall['state'] | readonly DeferredCall['state'][];
  name?: string;
  /** The last id of the page before. */
  after?: string;
  /** Default: 100. */
  limit?: number;
}

/** One call, or all the abandoned calls of a name. */
export type DeferredSelection = { id: string } | { name: string };

export interface SettleOptions {
  /** Goes ahead though the key's owner is alive. Its handler is cut off, and may still act elsewhere. */
  force?: boolean;
}

export interface ResolvedResponse {
  status: number;
  headers?: Record<string, string | string[]>;
  /** Bytes and text are sent as they are, and anything else as JSON. */
  body?: unknown;
}
