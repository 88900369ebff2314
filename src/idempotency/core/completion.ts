import { setTimeout as sleep } from 'node:timers/promises';
import {
  DatabaseBusyError,
  DatabaseUnavailableError,
  describeError,
  isServerError,
  isTableFull,
} from '../../shared/mysql/errors.js';
import { Refusal } from '../refusal.js';
import { applyWrites } from '../store/commit-writes.js';
import type { CommitResult } from '../store/planned-commit.js';
import type { Completion } from '../store/records.js';
import { StalledWritesError } from '../store/shared-commits.js';
import type { Transaction } from '../transaction/transaction.js';
import type { LifecycleContext } from './context.js';

/** After this many tries that reached a shared write and ran out of time, the write is at fault. */
const MAX_STALLED_COMMITS = 3;

/** A shared write that MySQL has refused for this long, though not for a lock, counts as having thrown. */
const MAX_REFUSED_MS = 3_600_000;

/** How long a transaction keeps its connection and its locks in the hope of disk space. */
const MAX_SPACE_WAIT_MS = 60_000;
const SPACE_POLL_MS = 200;

class KeyLost extends Error {}

/** The response could not be committed with its writes, and trying again cannot help. */
export class CommitRefused extends Error {
  constructor(cause: unknown) {
    super('The commit was refused', { cause });
  }
}

/**
 * Stores a response together with its writes, unless one of them refuses or the key has another owner. It
 * waits for MySQL for as long as that can help, and calls `onOutage` when it begins to.
 */
export function complete(
  context: LifecycleContext,
  completion: Completion,
  joined: Transaction | undefined,
  onOutage: () => void,
): Promise<CommitResult> {
  return joined || completion.writes.some((write) => write.context)
    ? completeInTransaction(context, completion, joined, onOutage)
    : completeInBatch(context, completion, onOutage);
}

async function completeInBatch(
  { attempts, pending, log }: LifecycleContext,
  completion: Completion,
  onOutage: () => void,
): Promise<CommitResult> {
  let hangs = 0;
  let stalledAt: number | undefined;
  return pending.persist(async () => {
    try {
      return await attempts.complete(completion, stalledAt !== undefined);
    } catch (cause) {
      if (cause instanceof Refusal) return cause;
      if (cause instanceof StalledWritesError) {
        const stalledMs = performance.now() - (stalledAt ??= performance.now());
        if (cause.hung && ++hangs === MAX_STALLED_COMMITS)
          throw new CommitRefused(new Error('its onCommit writes keep timing out'));
        if (stalledMs > MAX_REFUSED_MS) throw new CommitRefused(cause);
      }
      if (cause instanceof DatabaseUnavailableError) throw cause;
      if (completion.writes.length > 0 || !isServerError(cause)) throw new CommitRefused(cause);
      // The statement is all ours, so the fault is on the server, as with a privilege that was taken away.
      if (stalledAt === undefined)
        log.error(`A response is kept until MySQL takes it: ${describeError(cause)}`);
      stalledAt ??= performance.now();
      throw new DatabaseBusyError(describeError(cause));
    }
  }, onOutage);
}

/** The app's functions are called once, so only what comes before and after them can be repeated. */
async function completeInTransaction(
  context: LifecycleContext,
  completion: Completion,
  joined: Transaction | undefined,
  onOutage: () => void,
): Promise<CommitResult> {
  const { attempts, pending, codec } = context;
  const transaction = joined ?? (await pending.persist(() => begin(context), onOutage));
  const wasCommitted = () => pending.persist(() => attempts.isCompleted(completion), onOutage);
  const resend = waitingForSpace(transaction, onOutage);
  try {
    if (!joined) {
      transaction.waitOutLocks = () => pending.persist(() => attempts.probeWrite(completion), onOutage);
      transaction.work.resend = resend;
      await transaction.announceStart();
    }
    await applyWrites(transaction, [completion], codec.values);
    transaction.work.participants.push({
      async prepare(session) {
        const store = () => attempts.completeIn(session, completion);
        if (!(await (joined ? store() : resend(store)))) throw new KeyLost();
      },
    });
    await transaction.commit(wasCommitted);
    return true;
  } catch (cause) {
    await transaction.rollBack();
    if (cause instanceof KeyLost) return false;
    if (cause instanceof Refusal) return cause;
    throw new CommitRefused(cause);
  }
}

/** The app's function cannot be called again, but its statement can be sent again while the disk is full. */
function waitingForSpace({ work }: Transaction, onOutage: () => void) {
  const until = performance.now() + MAX_SPACE_WAIT_MS;
  return async <T>(send: () => Promise<T>): Promise<T> => {
    for (let tries = 0; !work.failure; tries++) {
      try {
        return await send();
      } catch (error) {
        if (!isTableFull(error) || performance.now() > until) throw error;
      }
      if (tries === 0) onOutage();
      await sleep(SPACE_POLL_MS);
    }
    throw work.failure;
  };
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
