import type { EventEmitter } from 'node:events';
import type { DataSource } from 'typeorm';
import { outsideTransaction } from './hooks.js';
import type { Outcome, Transaction } from './transaction.js';

/** How typeorm-transactional marks a DataSource that it has been given. */
const MARK = '@transactional/data-source';

const delayed = new WeakSet<EventEmitter>();
let currentHooks: (() => EventEmitter) | undefined;

/** At boot. It loads nothing in an app that does not use typeorm-transactional. */
export async function prepareCommitHooks(dataSource: DataSource): Promise<void> {
  if (currentHooks || !(MARK in dataSource)) return;
  try {
    // Inside a `try`, a bundler lets this pass in an app that lacks the package.
    const hooks = await import('typeorm-transactional/dist/hooks/index.js');
    currentHooks = (hooks.default ?? hooks).getTransactionalContextHook;
  } catch (cause) {
    throw new Error("Cannot load typeorm-transactional's hooks, which would run before the commit", {
      cause,
    });
  }
}

/**
 * typeorm-transactional calls `runOnTransactionCommit` hooks when its own transaction ends, though ours may yet roll it
 * back. This makes the hooks of the running code wait for `transaction`. It returns false if that code is in no
 * transaction of typeorm-transactional's, or in one whose hooks already wait.
 */
export function delayCommitHooks(transaction: Transaction): boolean {
  let hooks: EventEmitter | undefined;
  try {
    hooks = currentHooks?.();
  } catch {
    // The running code is in none of its transactions.
  }
  if (!hooks || delayed.has(hooks)) return false;
  delayed.add(hooks);

  const ended = new Promise<Outcome>((resolve) => transaction.onOutcome(resolve));
  const emit = hooks.emit.bind(hooks);
  const emitLater = (outcome: Outcome) => {
    const failure =
      outcome === 'committed' ? undefined : new Error(`The transaction around this one is ${outcome}`);
    if (outcome !== 'in doubt') emit(failure ? 'rollback' : 'commit', failure);
    emit('end', failure);
  };
  hooks.emit = (name: string, error?: unknown) => {
    if (name !== 'commit') return outsideTransaction(() => emit(name, error));
    // typeorm-transactional goes on to emit 'end' and to remove the listeners, and both must wait too.
    Object.assign(hooks, { emit: () => true, removeAllListeners: () => hooks });
    void outsideTransaction(() => ended.then(emitLater));
    return true;
  };
  return true;
}
