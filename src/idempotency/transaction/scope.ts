import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe } from 'node:diagnostics_channel';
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
  /** The last transaction that the code began and that is not ours. Its runner may have begun another since. */
  outer?: { runner: QueryRunner };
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
let isOnSinceBoot = false;

export const currentScope = (): Scope | undefined => storage.getStore();

/** Runs `work` with these changes to the scope. */
export function inScope<T>(changes: Scope, work: () => T): T {
  return storage.run({ ...storage.getStore(), ...changes }, work);
}

/**
 * Sets the scope of the calling code from here on, for callers that give us no callback to wrap. Before Node 24, all
 * code that began to wait before the storage's first use shares one context, where the scope would reach other
 * requests. So this does nothing unless the storage has been on since the boot, or the code has a scope already.
 */
export function enterScope(scope: Scope): void {
  if (isOnSinceBoot || currentScope()) storage.enterWith(scope);
}

/** Before Node 24, the storage slows every promise of the process from its first use. */
export const ARE_SCOPES_FREE = parseInt(process.versions.node) >= 24;

/** Turns the storage on for good. */
export function startScopesAtBoot(): void {
  if (isOnSinceBoot) return;
  isOnSinceBoot = true;
  inScope({}, () => undefined);
  // A request must not inherit the scope of the last one on its socket, or of the code that started the server.
  subscribe('http.server.request.start', () => currentScope() && storage.enterWith({}));
}
