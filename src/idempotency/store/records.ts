import type { AsyncResource } from 'node:async_hooks';
import type { EntityManager } from 'typeorm';
import type { Refusal } from '../refusal.js';

/** Names one record. */
export interface RecordKey {
  scope: Buffer;
  key: Buffer;
}

/** A deferred call has this scope, which no key can have, and its own id as both key and execution id. */
export const NO_SCOPE = Buffer.alloc(0);

/** Every write by an attempt is fenced: it applies only while the record still has this `owner` token. */
export interface Owned extends RecordKey {
  owner: Buffer;
}

export interface Claim extends Owned {
  fingerprint: Buffer;
  /** A retry may take the key over, as on resumable and transactional routes. */
  resumable: boolean;
  retentionMs: number;
  leaseMs: number;
  handler: string;
  /** Sealed. A takeover keeps the first. */
  label: Buffer | null;
  /** Inserts of this claim whose outcome is not known. One may have been committed, or may yet be. */
  unansweredWrites: number;
}

export interface Takeover extends Claim {
  /** The fingerprint that the record must have. */
  replaces: Buffer;
}

export type RecordState = 'running' | 'suspended' | 'completed';

export interface KeyRecord extends Owned {
  fingerprint: Buffer;
  executionId: Buffer;
  state: RecordState;
  resumable: boolean;
  /** The key is not running, or its lease has run out. Its owner may still be alive. */
  lapsed: boolean;
  expired: boolean;
  /** Null until the record is completed, and for a response that is too large to come in a batch. */
  response: Buffer | null;
  responseBytes: number;
}

/** Writes that commit with a response. It is called with the items of every request in a batch. */
export type CommitWriter<Item> = (manager: EntityManager, items: Item[]) => unknown;

export interface CommitWrite {
  writer: CommitWriter<never>;
  /** For a function that concurrent requests share. */
  item?: unknown;
  /** For a function that is one request's own: where it was added. */
  context?: AsyncResource;
}

export interface Completion extends Owned {
  status: number;
  response: Buffer;
  writes: readonly CommitWrite[];
  /** Tries of this commit whose outcome is not known. It is unset before the first try. */
  unansweredWrites?: number;
}

/** True if the response is stored, and false if the key has passed to another owner. */
export type CommitResult = boolean | Refusal;

export interface SavedStep extends Owned {
  frame: Buffer;
}

/** A string that is equal for equal keys, for use in a Map. */
export function nameOf({ scope, key }: RecordKey): string {
  return `${scope.toString('hex')} ${key.toString('hex')}`;
}

/** The row of each key, in the order of the keys. */
export function rowOfEach<Row extends RecordKey>(
  keys: readonly RecordKey[],
  rows: Row[],
): (Row | undefined)[] {
  const byName = new Map(rows.map((row) => [nameOf(row), row]));
  return keys.map((key) => byName.get(nameOf(key)));
}

export function scopeOf({ scope }: RecordKey): string {
  return scope.toString('latin1');
}
