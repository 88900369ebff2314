import { SILENCE_LIMIT_S, type Connection } from '../../shared/mysql/connection.js';
import { deadlineFor, type Database } from '../../shared/mysql/database.js';
import { classify, DatabaseBusyError } from '../../shared/mysql/errors.js';
import { formatOf } from '../../shared/mysql/sibling.js';
import { sql } from '../../shared/mysql/sql.js';
import type { BatchFacts } from '../../shared/mysql/tenant-batcher.js';
import type { StepValues } from '../codec/step-value.js';
import { applyWrites } from './commit-writes.js';
import type { KeyTable } from './key-table.js';
import { PlannedCommit, type CommitResult } from './planned-commit.js';
import { plannerOf, type PlanContext, type Planner } from './planned-writes.js';
import { nameOf, type Completion } from './records.js';
import type { Transaction } from '../transaction/transaction.js';
import type { Transactions } from '../transaction/transactions.js';

/** With the usual deadline, this is longer than a paused process can hold a lock that the writes wait for. */
const LONE_EXTRA_MS = 0.75 * SILENCE_LIMIT_S * 1000;

/** An `onCommit` write did not get through: perhaps this request's, perhaps another's in its batch. */
export class StalledWritesError extends DatabaseBusyError {
  /** `hung` says that time ran out. Otherwise MySQL refused the write for now. */
  constructor(
    reason: string,
    readonly hung: boolean,
  ) {
    super(reason);
  }
}

/** Commits responses together with their shared `onCommit` writes, on a connection of ours. */
export class SharedCommits {
  /** Those that have been in a batch which failed. */
  private readonly tried = new WeakSet<Completion>();
  private readonly format: object | undefined;

  constructor(
    private readonly database: Database,
    private readonly table: KeyTable,
    private readonly transactions: Transactions,
    private readonly values: StepValues,
  ) {
    this.format = formatOf(database.appDataSource);
  }

  async commit(
    completions: Completion[],
    { mixed, slow }: Omit<BatchFacts, 'repeated'>,
    alone = false,
  ): Promise<CommitResult[]> {
    const planner = plannerOf(completions);
    const bytes = completions.reduce((sum, { response }) => sum + response.length, 0);
    const progress: Progress = {};
    try {
      return await this.database.run(
        (connection, tries) => {
          const keysLast = slow || tries > 0 || completions.some((one) => this.tried.has(one));
          return planner && connection.takesSeveralStatements
            ? this.commitPlanned(connection, completions, planner, !keysLast, progress)
            : this.commitOn(connection, completions, keysLast, progress);
        },
        {
          deadlineMs: deadlineFor(bytes).deadlineMs + (alone ? LONE_EXTRA_MS : 0),
          failOnLockTimeout: mixed,
          whyLate: () =>
            progress.writing || progress.planning
              ? new StalledWritesError('onCommit writes are too slow', true)
              : undefined,
        },
      );
    } catch (error) {
      for (const completion of completions) this.tried.add(completion);
      // A write that ran out of time may still be running, and must not go on as ordinary work.
      void progress.writing?.rollBack();
      throw progress.refused && error instanceof DatabaseBusyError
        ? new StalledWritesError(error.reason, false)
        : error;
    }
  }

  private async commitPlanned(
    connection: Connection,
    all: Completion[],
    planner: Planner<unknown>,
    optimistic: boolean,
    progress: Progress,
  ) {
    const plan = (items: unknown[], context: PlanContext) => {
      progress.planning = true;
      return connection
        .withFormat(this.format, async () => planner(items, context))
        .finally(() => (progress.planning = false));
    };
    try {
      return await new PlannedCommit(connection, this.table, plan).run(all, optimistic);
    } catch (error) {
      progress.refused = classify(error) === 'trouble';
      throw error;
    }
  }

  /**
   * Writing the keys first keeps the app's rows locked for the shortest time. But a locked key cannot be
   * renewed and holds up its duplicates, so behind writes that may be slow, the keys come last.
   */
  private async commitOn(connection: Connection, all: Completion[], keysLast: boolean, progress: Progress) {
    progress.writing = progress.refused = undefined;
    // This waits for a commit whose answer was lost, so that its writes are not made again.
    const rows = keysLast ? await this.table.readOwners(connection, all, true) : undefined;
    const stateOf = (one: Completion, found = rows) => {
      const row = found?.get(nameOf(one));
      return row?.owner.equals(one.owner) ? row.state : undefined;
    };
    const open = keysLast ? all.filter((one) => stateOf(one) === 'running') : all;
    await connection.write(sql`START TRANSACTION`);
    const transaction = this.transactions.createOn(connection);
    const storeResponses = async () => {
      const completed = await this.table.complete(connection, open);
      // Only the writes of those completed just now may commit. Failing makes the batcher tell them apart.
      if (completed > 0 && completed < open.length) throw new Error('Some of the batch had lost its key');
      return completed > 0;
    };
    try {
      if (open.length > 0 && (keysLast || (await storeResponses()))) {
        await this.write(connection, transaction, open, progress);
        if (!keysLast || (await storeResponses())) {
          await transaction.commit();
          return all.map((one) => !keysLast || stateOf(one) === 'running' || stateOf(one) === 'completed');
        }
      }
    } finally {
      await transaction.rollBack();
    }
    const now = await this.table.readOwners(connection, all);
    return all.map((one) => stateOf(one, now) === 'completed');
  }

  private async write(
    connection: Connection,
    transaction: Transaction,
    open: Completion[],
    progress: Progress,
  ) {
    progress.writing = transaction;
    let failure: unknown;
    try {
      await connection.withFormat(this.format, () =>
        applyWrites(this.transactions, transaction, open, this.values),
      );
    } catch (error) {
      failure = error ?? new Error('An onCommit write failed');
    }
    progress.writing = undefined;
    // The app may have swallowed MySQL's error, or wrapped it in one of its own.
    failure = transaction.failure ?? failure;
    if (!failure) return;
    progress.refused = classify(failure) === 'trouble';
    throw failure as Error;
  }
}

interface Progress {
  /** It is set while the app's writes run. */
  writing?: Transaction;
  planning?: boolean;
  refused?: boolean;
}
