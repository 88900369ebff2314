import { Batcher } from '../../shared/mysql/batcher.js';
import { SILENCE_LIMIT_S } from '../../shared/mysql/connection.js';
import { DEADLINE_MS, type Database } from '../../shared/mysql/database.js';
import { DatabaseUnavailableError } from '../../shared/mysql/errors.js';
import type { Session } from '../../shared/mysql/session.js';
import type { StepValues } from '../codec/step-value.js';
import { applyWrites } from './commit-writes.js';
import type { KeyTable } from './key-table.js';
import { nameOf, type Completion, type Owned, type RecordState, type SavedStep } from './records.js';
import type { Transaction } from './transaction/transaction.js';
import type { Transactions } from './transaction/transactions.js';

/** Longer than a paused process can hold a lock that the app's writes may be waiting for. */
const LONE_DEADLINE_MS = 1.5 * SILENCE_LIMIT_S * 1000;

/** Time ran out inside an `onCommit` write: perhaps this request's, perhaps another's in its batch. */
export class StalledWritesError extends DatabaseUnavailableError {}

/** What an owner writes. Each method resolves to false if the key has passed to another owner. */
export class AttemptStore {
  private readonly steps = new Batcher({
    name: 'step',
    admitted: true,
    bytesOf: (step) => step.frame.length,
    run: (steps: SavedStep[]) =>
      this.database.run(async (session, tries) => {
        const merged = mergeFrames(tries === 0 ? steps : await this.notYetSaved(session, steps));
        const all = merged.length === 0 || (await this.table.appendSteps(session, merged)) === merged.length;
        return all ? steps.map(() => true) : this.areOwned(session, steps, 'running');
      }),
  });

  private readonly completions = new Batcher({
    name: 'complete',
    admitted: true,
    bytesOf: (completion) => completion.response.length,
    run: (completions: Completion[]) =>
      this.database.run(async (session) => {
        const all = (await this.table.complete(session, completions)) === completions.length;
        return all ? completions.map(() => true) : this.areOwned(session, completions, 'completed');
      }),
  });

  private readonly commits = new Batcher({
    name: 'commit',
    admitted: true,
    bytesOf: (completion) => completion.response.length,
    run: (completions: Completion[]) => this.commitAll(completions, DEADLINE_MS),
  });

  private readonly loneCommits = new Batcher({
    name: 'lone_commit',
    admitted: true,
    maxItems: 1,
    lanes: () => 3,
    run: (completions: Completion[]) => this.commitAll(completions, LONE_DEADLINE_MS),
  });

  private readonly suspensions = new Batcher({
    name: 'suspend',
    admitted: true,
    run: (owners: Owned[]) =>
      this.database.run((session) => this.table.suspend(session, owners)).then(() => []),
  });

  private readonly frees = new Batcher({
    name: 'free',
    admitted: true,
    run: (owners: Owned[]) =>
      this.database.run(async (session) => {
        if ((await this.table.free(session, owners)) === owners.length) return owners.map(() => true);
        // Only a first attempt frees, and its token is the execution's id, which a successor keeps.
        const records = await this.table.read(session, owners);
        return owners.map((owned) => !records.get(nameOf(owned))?.executionId.equals(owned.owner));
      }),
  });

  constructor(
    private readonly database: Database,
    private readonly table: KeyTable,
    private readonly transactions: Transactions,
    private readonly values: StepValues,
  ) {}

  saveStep(step: SavedStep): Promise<boolean> {
    return this.steps.submit(step);
  }

  /** `alone` keeps the app's writes out of any batch, so that a slow one delays nobody else. */
  complete(completion: Completion, alone: boolean): Promise<boolean> {
    if (completion.writes.length === 0) return this.completions.submit(completion);
    return (alone ? this.loneCommits : this.commits).submit(completion);
  }

  async suspend(owned: Owned): Promise<void> {
    await this.suspensions.submit(owned);
  }

  free(owned: Owned): Promise<boolean> {
    return this.frees.submit(owned);
  }

  async saveStepIn(session: Session, step: SavedStep): Promise<boolean> {
    return (await this.table.appendSteps(session, [step])) === 1;
  }

  async completeIn(session: Session, completion: Completion): Promise<boolean> {
    return (await this.table.complete(session, [completion])) === 1;
  }

  hasStep(step: SavedStep): Promise<boolean> {
    return this.database.run((session) => this.table.hasStep(session, step));
  }

  isCompleted(owned: Owned): Promise<boolean> {
    return this.database.run((session) => this.table.isCompleted(session, owned));
  }

  private async commitAll(completions: Completion[], deadlineMs: number): Promise<boolean[]> {
    let inWrites = false;
    let transaction: Transaction | undefined;
    try {
      return await this.database.run(async (connection) => {
        inWrites = false;
        const current = (transaction = this.transactions.createOn(connection));
        try {
          const completed = await this.table.complete(await current.work.connect(), completions);
          if (completed === 0) return await this.areOwned(connection, completions, 'completed');
          // Only the writes of those completed just now may run. Failing makes the batcher tell them apart.
          if (completed < completions.length) throw new Error('Some of the batch had lost its key');
          inWrites = true;
          await current.announceStart();
          await applyWrites(current, completions, this.values);
          inWrites = false;
          await current.commit();
          return completions.map(() => true);
        } finally {
          await current.rollBack();
        }
      }, deadlineMs);
    } catch (error) {
      // A write that ran out of time may still be running, and must not go on as ordinary work.
      if (inWrites) void transaction?.rollBack(true);
      throw inWrites && error instanceof DatabaseUnavailableError
        ? new StalledWritesError(error.reason)
        : error;
    }
  }

  /** An earlier try may have been committed, though its answer was lost. */
  private async notYetSaved(session: Session, steps: SavedStep[]): Promise<SavedStep[]> {
    const saved = await Promise.all(steps.map((step) => this.table.hasStep(session, step)));
    return steps.filter((_, index) => !saved[index]);
  }

  /** A write that matched nothing was fenced off, or was committed by a try whose answer was lost. */
  private async areOwned(session: Session, owners: readonly Owned[], state: RecordState): Promise<boolean[]> {
    const records = await this.table.read(session, owners);
    return owners.map((owned) => {
      const record = records.get(nameOf(owned));
      return record?.state === state && record.owner.equals(owned.owner);
    });
  }
}

function mergeFrames(steps: SavedStep[]): SavedStep[] {
  const merged = new Map<Buffer, SavedStep>();
  for (const step of steps) {
    const earlier = merged.get(step.owner);
    merged.set(step.owner, earlier ? { ...step, frame: Buffer.concat([earlier.frame, step.frame]) } : step);
  }
  return [...merged.values()];
}
