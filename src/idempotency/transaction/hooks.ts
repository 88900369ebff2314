import { AsyncResource } from 'node:async_hooks';
import { currentScope, inScope } from './scope.js';

/**
 * Runs `fn` now, as ordinary work that a rollback does not undo: a counter of failed logins, an audit row,
 * a deliberate remote call, or a queue that requests share.
 */
export function outsideTransaction<T>(fn: () => T): T {
  const scope = currentScope();
  if (!scope?.transaction && !scope?.outer) return fn();
  return inScope(
    { transaction: undefined, call: undefined, outer: undefined, left: scope.transaction ?? scope.left },
    fn,
  );
}

/**
 * Calls `fn` once the handler's transaction has committed, and never if it, or the nested transaction around
 * this call, rolls back. A crash can lose the call. Outside a transaction of ours, it calls `fn` at once.
 */
export function afterCommit<T>(fn: () => T): T | undefined {
  const transaction = currentScope()?.transaction;
  if (!transaction || transaction.outcome === 'committed') return fn();
  const call = AsyncResource.bind(() => outsideTransaction(fn));
  transaction.onOutcome((outcome) => outcome === 'committed' && call());
  return undefined;
}

/**
 * Calls `fn` once the handler's transaction has ended, however it ended: the time to release a lock.
 * Outside a transaction of ours, it calls `fn` at once.
 */
export function afterTransaction<T>(fn: () => T): T | undefined {
  const transaction = currentScope()?.transaction;
  if (!transaction || transaction.outcome) return outsideTransaction(fn);
  transaction.cleanUps.push(AsyncResource.bind(() => outsideTransaction(fn)));
  return undefined;
}
