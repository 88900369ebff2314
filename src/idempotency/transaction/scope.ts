import { AsyncLocalStorage } from 'node:async_hooks';
import type { QueryRunner } from 'typeorm';
import type { Savepoint } from './savepoints.js';
import type { Transaction } from './transaction.js';

/** What the async context says about the running code. */
export interface Scope {
  /** The transaction of ours that the code's queries join. */
  transaction?: Transaction;
  /** The transaction that the code has left through `outsideTransaction`. */
  left?: Transaction;
  /** The innermost `save` or `manager.transaction` that the code is part of. */
  call?: Savepoint;
  /** The runner on which the code last called `startTransaction` inside a transaction of ours. */
  begunOn?: QueryRunner;
  /** The runner on which the code last began a transaction that is not ours. */
  outer?: QueryRunner;
  /** The step that the code is part of, with what is needed to tell which transactions were open before it. */
  step?: { name: string; transaction?: Transaction; startedAt: number };
  /** The `Steps` of the handler that the code runs in, and the names of the steps around it, outermost first. */
  enclosing?: { steps: object; path: string[] };
  /** The id of the `@Deferred` call that the code is part of. */
  deferredId?: string;
  /** An object that stands for the code's request. Only `strictTransactions` reads it. */
  request?: object;
}

const storage = new AsyncLocalStorage<Scope>();
let users = 0;

export const currentScope = (): Scope | undefined => storage.getStore();

/** Runs `work` with these changes to the scope. Call it only between `retainScopes` and `releaseScopes`. */
export function inScope<T>(changes: Scope, work: () => T): T {
  return storage.run({ ...storage.getStore(), ...changes }, work);
}

/** Changes the scope of the calling code from here on, for callers that give us no callback to wrap. */
export function enterScope(changes: Scope): void {
  storage.enterWith({ ...storage.getStore(), ...changes });
}

export function retainScopes(): void {
  users++;
}

/** Before Node 24, a storage that is in use slows every promise of the process, so it is turned off when idle. */
export function releaseScopes(): void {
  if (--users === 0) storage.disable();
}

/** Like `inScope`, but it keeps the storage on by itself until `work` has ended. */
export async function withScope<T>(changes: Scope, work: () => T | Promise<T>): Promise<T> {
  retainScopes();
  try {
    return await inScope(changes, work);
  } finally {
    releaseScopes();
  }
}
