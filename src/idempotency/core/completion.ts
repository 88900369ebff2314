import {
  DatabaseBusyError,
  DatabaseUnavailableError,
  describeError,
  isServerError,
} from '../../shared/mysql/errors.js';
import type { Session } from '../../shared/mysql/session.js';
import { Refusal } from '../refusal.js';
import { applyWrites } from '../store/commit-writes.js';
import { plannerOf } from '../store/planned-writes.js';
import type { CommitResult, Completion } from '../store/records.js';
import { StalledWritesError } from '../store/shared-commits.js';
import type { Transaction } from '../transaction/transaction.js';
import type { LifecycleContext } from './context.js';
import type { RunHost } from './run.js';

/** After this many tries that reached a shared write and ran out of time, the write is at fault. */
const MAX_STALLED_COMMITS = 3;

/** A shared write that MySQL has refused for this long, though not for a lock, counts as having thrown. */
const MAX_STALLED_MS = 3_600_000;

class KeyLost extends Error {}

/** The response could not be committed with its writes, and trying again cannot help. */
export class CommitFailed extends Error {
  constructor(cause: unknown) {
    super('The commit failed', { cause });
  }
}

/**
 * Stores a response together with its writes, unless one of them refuses or the key has another owner. It
 * waits for MySQL for as long as that can help, and calls `onOutage` when it begins to.
 */
export function complete(
  host: RunHost,
  completion: Completion,
  joined: Transaction | undefined,
  onOutage: () => void,
): Promise<CommitResult> {
  const { writes } = completion;
  // A batch runs on a connection of ours, so it has no handle of the app's ORM to give.
  const needsHandle =
    host.context.transactions.settings.transaction && writes.length > 0 && !plannerOf([completion]);
  return joined || needsHandle || writes.some((write) => write.context)
    ? completeInTransaction(host, completion, joined, onOutage)
    : completeInBatch(host.context, completion, onOutage);
}

/**
 * Decides whether a response is tried again or given up. Before an error gets here, `Database` has repeated the batch
 * until its deadline, and the `Batcher` has split it to spare the other responses.
 */
async function completeInBatch(
  { attempts, pending, log }: LifecycleContext,
  completion: Completion,
  onOutage: () => void,
): Promise<CommitResult> {
  let hangs = 0;
  let stalledAt: number | undefined;
  let hasLogged = false;
  return pending.persist(async () => {
    try {
      return await attempts.complete(completion, { isAlone: stalledAt !== undefined });
    } catch (cause) {
      if (cause instanceof Refusal) return cause;
      if (cause instanceof StalledWritesError) {
        const stalledMs = performance.now() - (stalledAt ??= performance.now());
        if (cause.hung && ++hangs === MAX_STALLED_COMMITS)
          throw new CommitFailed(new Error('its onCommit writes keep timing out'));
        if (stalledMs > MAX_STALLED_MS) throw new CommitFailed(cause);
      }
      if (cause instanceof DatabaseUnavailableError) throw cause;
      if (completion.writes.length > 0 || !isServerError(cause)) throw new CommitFailed(cause);
      // The statement is all ours, so the fault is on the server, as with a privilege that was taken away.
      if (!hasLogged) log.error(`A response is kept until MySQL takes it: ${describeError(cause)}`);
      hasLogged = true;
      throw new DatabaseBusyError(describeError(cause));
    }
  }, onOutage);
}

/** The app's functions are called once, so only what comes before and after them can be repeated. */
async function completeInTransaction(
  host: RunHost,
  completion: Completion,
  joined: Transaction | undefined,
  onOutage: () => void,
): Promise<CommitResult> {
  const { attempts, pending, codec } = host.context;
  const transaction = joined ?? (await pending.persist(() => begin(host), onOutage));
  const untilUnlocked = () => pending.persist(() => attempts.probeWrite(completion), onOutage);
  if (!joined) transaction.patience = { onOutage, untilUnlocked };
  const wasCommitted = () => pending.persist(() => attempts.isCompleted(completion), onOutage);
  const store = async (session: Session) => {
    if (!(await attempts.completeIn(session, completion))) throw new KeyLost();
  };
  try {
    await applyWrites(transaction, [completion], codec.values);
    await (host.ownership.isKeyless ? transaction.commit() : transaction.commit(store, wasCommitted));
    return true;
  } catch (cause) {
    await transaction.rollBack();
    if (cause instanceof KeyLost) return false;
    if (cause instanceof Refusal && !transaction.wasBroken) return cause;
    throw new CommitFailed(cause);
  }
}

/** A connection that broke while it was idle must show that now, before the app's function has been called. */
async function begin(host: RunHost): Promise<Transaction> {
  const transaction = host.context.transactions.create(host);
  try {
    await transaction.connect();
    return transaction;
  } catch (error) {
    transaction.fail(error as Error);
    await transaction.rollBack();
    throw new DatabaseUnavailableError(describeError(error));
  }
}
