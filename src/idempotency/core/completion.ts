import { DatabaseUnavailableError } from '../../shared/mysql/errors.js';
import { StalledWritesError } from '../store/attempt-store.js';
import { applyWrites } from '../store/commit-writes.js';
import type { Completion } from '../store/records.js';
import type { Transaction } from '../store/transaction/transaction.js';
import type { LifecycleContext } from './context.js';

/** After this many tries that reached a shared write and ran out of time, the write is at fault. */
const MAX_STALLED_COMMITS = 3;

class KeyLost extends Error {}

/** The response could not be committed with its writes, and trying again cannot help. */
export class CommitRefused extends Error {}

/**
 * Stores a response together with its writes, and resolves to false if the key has another owner. It
 * waits for MySQL for as long as that can help, and calls `onOutage` when it begins to.
 */
export function complete(
  context: LifecycleContext,
  completion: Completion,
  joined: Transaction | undefined,
  onOutage: () => void,
): Promise<boolean> {
  return joined || completion.writes.some((write) => write.context)
    ? completeInTransaction(context, completion, joined, onOutage)
    : completeInBatch(context, completion, onOutage);
}

async function completeInBatch(
  { attempts, pending }: LifecycleContext,
  completion: Completion,
  onOutage: () => void,
): Promise<boolean> {
  let stalls = 0;
  return pending.persist(async () => {
    try {
      return await attempts.complete(completion, stalls > 0);
    } catch (cause) {
      if (!(cause instanceof DatabaseUnavailableError)) throw new CommitRefused('', { cause });
      if (cause instanceof StalledWritesError && ++stalls === MAX_STALLED_COMMITS)
        throw new CommitRefused('', { cause: new Error('its onCommit writes keep timing out') });
      throw cause;
    }
  }, onOutage);
}

/** The app's functions are called once, so only what comes before and after them can be repeated. */
async function completeInTransaction(
  context: LifecycleContext,
  completion: Completion,
  joined: Transaction | undefined,
  onOutage: () => void,
): Promise<boolean> {
  const { attempts, pending, codec } = context;
  const transaction = joined ?? (await pending.persist(() => begin(context), onOutage));
  try {
    if (!joined) await transaction.announceStart();
    await applyWrites(transaction, [completion], codec.values);
    transaction.work.participants.push({
      async prepare(session) {
        if (!(await attempts.completeIn(session, completion))) throw new KeyLost();
      },
    });
    await transaction.commit(() => pending.persist(() => attempts.isCompleted(completion), onOutage));
    return true;
  } catch (cause) {
    await transaction.rollBack();
    if (cause instanceof KeyLost) return false;
    throw new CommitRefused('', { cause });
  }
}

async function begin({ transactions }: LifecycleContext): Promise<Transaction> {
  const transaction = transactions.create();
  try {
    await transaction.work.connect();
    return transaction;
  } catch (error) {
    await transaction.rollBack();
    throw error;
  }
}
