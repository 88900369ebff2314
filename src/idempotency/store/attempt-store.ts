import type { EntityManager } from 'typeorm';
import { Batcher } from '../../shared/mysql/batcher.js';
import { SILENCE_LIMIT_S } from '../../shared/mysql/connection.js';
import { DEADLINE_MS, type Database } from '../../shared/mysql/database.js';
import { DatabaseUnavailableError } from '../../shared/mysql/errors.js';
import type { Session } from '../../shared/mysql/session.js';
import type { KeyTable } from './key-table.js';
import {
  nameOf,
  type CommitWriter,
  type Completion,
  type Owned,
  type RecordState,
  type SavedStep,
} from './records.js';
import { commitWithStep } from './step-transaction.js';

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
      this.database.run(async (session) => {
        // A repeat after a lost answer appends a frame twice, which reads back the same.
        const merged = mergeFrames(steps);
        const all = (await this.table.appendSteps(session, merged)) === merged.length;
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

  saveTransaction(work: (manager: EntityManager) => Promise<SavedStep>): Promise<boolean> {
    return commitWithStep(this.database, this.table, work);
  }

  private async commitAll(completions: Completion[], deadlineMs: number): Promise<boolean[]> {
    let inWrites = false;
    try {
      return await this.database.run((connection) => {
        inWrites = false;
        return connection.managedTransaction(async (manager) => {
          const completed = await this.table.complete(connection, completions);
          if (completed === 0) return this.areOwned(connection, completions, 'completed');
          // Only the writes of those completed just now may run. Failing makes the batcher tell them apart.
          if (completed < completions.length) throw new Error('Some of the batch had lost its key');
          inWrites = true;
          for (const [writer, items] of groupWrites(completions)) await writer(manager, items as never[]);
          inWrites = false;
          return completions.map(() => true);
        });
      }, deadlineMs);
    } catch (error) {
      throw inWrites && error instanceof DatabaseUnavailableError
        ? new StalledWritesError(error.reason)
        : error;
    }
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

/** Calls to one writer are joined, as far as that keeps each request's writes in the order it made them. */
function groupWrites(completions: Completion[]): [CommitWriter<never>, unknown[]][] {
  const rounds: Map<CommitWriter<never>, unknown[]>[] = [];
  for (const { writes } of completions) {
    writes.forEach(({ writer, item }, position) => {
      const round = (rounds[position] ??= new Map<CommitWriter<never>, unknown[]>());
      const items = round.get(writer);
      if (items) items.push(item);
      else round.set(writer, [item]);
    });
  }
  return rounds.flatMap((round) => [...round]);
}
