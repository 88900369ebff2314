import { AsyncLocalStorage } from 'node:async_hooks';
import type { QueryRunner } from 'typeorm';
import type { Level } from './levels.js';
import type { Transaction } from './transaction.js';
import type { Turn } from './turn.js';

/** Where the running code stands among transactions. */
export interface Scope {
  /** Work on its DataSource joins it. */
  transaction?: Transaction;
  /** The nested transaction whose callback this is. */
  level?: Level;
  turn?: Turn;
  /** The runner of the app's own transaction whose callback this is. */
  host?: QueryRunner;
  /** Collects the runners that a step writes through, each with the transaction that it had joined. */
  writes?: Map<QueryRunner, Transaction | undefined>;
}

const storage = new AsyncLocalStorage<Scope>();
let users = 0;

export const currentScope = (): Scope | undefined => storage.getStore();

/** The caller must be between `retainScopes` and `releaseScopes`. */
export function inScope<T>(changes: Scope, work: () => T): T {
  return storage.run({ ...storage.getStore(), ...changes }, work);
}

/** Runs `work` as if no transaction or step were around it. */
export function outsideScope<T>(work: () => T): T {
  return storage.getStore() ? storage.run({}, work) : work();
}

export function retainScopes(): void {
  users++;
}

/** Before Node 24, a storage that is in use slows every promise of the process, so it is turned off when idle. */
export function releaseScopes(): void {
  if (--users === 0) storage.disable();
}

export async function withScope<T>(changes: Scope, work: () => T | Promise<T>): Promise<T> {
  retainScopes();
  try {
    return await inScope(changes, work);
  } finally {
    releaseScopes();
  }
}
