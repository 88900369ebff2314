import { EventEmitter } from 'node:events';
import type { DataSource } from 'typeorm';
import type { Fate, Participant } from './levels.js';
import { loadTransactionalHooks } from '../optional-packages.js';

/** How typeorm-transactional marks a DataSource that it has been given. */
const MARK = '@transactional/data-source';

const delayed = new WeakSet<EventEmitter>();
let currentHooks: (() => EventEmitter) | undefined;

/** At boot. It loads nothing in an app that does not use typeorm-transactional. */
export async function prepareCommitHooks(dataSource: DataSource): Promise<void> {
  if (MARK in dataSource) currentHooks ??= await loadTransactionalHooks();
}

/**
 * typeorm-transactional calls `runOnTransactionCommit` hooks when its own transaction ends, though ours
 * may yet roll it back. This makes the hooks of the running code wait for the participant's fate.
 */
export function delayCommitHooks(): Participant | undefined {
  let hooks: EventEmitter | undefined;
  try {
    hooks = currentHooks?.();
  } catch {
    // The running code is in none of its transactions.
  }
  if (!hooks || delayed.has(hooks)) return undefined;
  delayed.add(hooks);

  let settle!: (fate: Fate) => void;
  const settled = new Promise<Fate>((resolve) => (settle = resolve));
  const source = hooks;
  const emit = source.emit.bind(source);
  source.emit = (name: string, error?: unknown) => {
    if (name !== 'commit') return emit(name, error);
    const waiting = new EventEmitter().setMaxListeners(0);
    for (const event of source.eventNames())
      for (const listener of source.listeners(event)) waiting.on(event, listener as () => void);
    source.removeAllListeners();
    void settled.then((fate) => {
      const failure =
        fate === 'committed' ? undefined : new Error(`The transaction around this one is ${fate}`);
      if (fate !== 'in doubt') waiting.emit(failure ? 'rollback' : 'commit', failure);
      waiting.emit('end', failure);
    });
    return true;
  };
  return { settle };
}
