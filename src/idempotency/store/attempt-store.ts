import { Batcher, type BatchFacts } from '../../shared/mysql/batcher.js';
import { SILENCE_LIMIT_S } from '../../shared/mysql/connection.js';
import { deadlineFor, type Database } from '../../shared/mysql/database.js';
import type { Session } from '../../shared/mysql/session.js';
import { BATCHED_BYTES, type KeyTable } from './key-table.js';
import {
  nameOf,
  scopeOf,
  type CommitResult,
  type Completion,
  type Owned,
  type RecordState,
  type SavedStep,
} from './records.js';
import type { SharedCommits } from './shared-commits.js';

/** With the usual deadline, this is longer than a paused process can hold a lock that the writes wait for. */
const LONE_EXTRA_MS = 0.75 * SILENCE_LIMIT_S * 1000;

/** What an owner writes. Each method resolves to false if the key has passed to another owner. */
export class AttemptStore {
  private readonly steps = bySize({
    name: 'step',
    bytesOf: (step: SavedStep) => step.frame.length,
    run: (steps, bytes) =>
      this.database.run(async (session, tries) => {
        const merged = mergeFrames(tries === 0 ? steps : await this.notYetSaved(session, steps));
        const all = merged.length === 0 || (await this.table.appendSteps(session, merged)) === merged.length;
        return all ? steps.map(() => true) : this.areOwned(session, steps, 'running');
      }, deadlineFor(bytes)),
  });

  private readonly completions = bySize({
    name: 'complete',
    bytesOf: (completion: Completion) => completion.response.length,
    run: (completions, bytes) =>
      this.database.run(async (session) => {
        const all = (await this.table.complete(session, completions)) === completions.length;
        return all ? completions.map(() => true) : this.areOwned(session, completions, 'completed');
      }, deadlineFor(bytes)),
  });

  private readonly commits = bySize<Completion, CommitResult>({
    name: 'commit',
    mayBlock: true,
    bytesOf: (completion) => completion.response.length,
    run: (completions, _bytes, facts) => this.shared.commit(completions, facts),
  });

  private readonly loneCommits = new Batcher({
    name: 'lone_commit',
    maxItems: 1,
    concurrency: () => 3,
    run: (completions: Completion[], facts) => this.shared.commit(completions, facts, LONE_EXTRA_MS),
  });

  private readonly suspensions = new Batcher({
    name: 'suspend',
    run: (owners: Owned[]) =>
      this.database.run((session) => this.table.suspend(session, owners)).then(() => []),
  });

  private readonly frees = new Batcher({
    name: 'free',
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
    private readonly shared: SharedCommits,
  ) {}

  saveStep(step: SavedStep): Promise<boolean> {
    return this.steps(step);
  }

  /** `isAlone` is for a response whose batch has stalled. It then delays nobody else, and gets more time. */
  complete(completion: Completion, { isAlone }: { isAlone: boolean }): Promise<CommitResult> {
    if (completion.writes.length === 0) return this.completions(completion);
    return isAlone ? this.loneCommits.submit(completion) : this.commits(completion);
  }

  async suspend(owned: Owned): Promise<void> {
    await this.suspensions.submit(owned);
  }

  free(owned: Owned): Promise<boolean> {
    return this.frees.submit(owned);
  }

  async saveStepIn(session: Session, step: SavedStep): Promise<boolean> {
    return (await this.table.appendSteps(session, [step], true)) === 1;
  }

  async setResumableIn(session: Session, owned: Owned, isResumable: boolean): Promise<boolean> {
    return (await this.table.setResumable(session, owned, isResumable)) === 1;
  }

  async completeIn(session: Session, completion: Completion): Promise<boolean> {
    return (await this.table.complete(session, [completion], true)) === 1;
  }

  hasStep(step: SavedStep): Promise<boolean> {
    return this.database.run((session) => this.table.hasStep(session, step), deadlineFor(step.frame.length));
  }

  isCompleted(owned: Owned): Promise<boolean> {
    return this.database.run((session) => this.table.isCompleted(session, owned));
  }

  /** It rejects while the key's row would not take a write. */
  async probeWrite(owned: Owned): Promise<void> {
    await this.database.run((session) => this.table.shiftLeases(session, [owned], 1));
  }

  /** An earlier try may have been committed, though its answer was lost. */
  private async notYetSaved(session: Session, steps: SavedStep[]): Promise<SavedStep[]> {
    const saved = await Promise.all(steps.map((step) => this.table.hasStep(session, step)));
    return steps.filter((_, index) => !saved[index]);
  }

  /** A write that matched nothing was fenced off, or was committed by a try whose answer was lost. */
  private async areOwned(session: Session, owners: readonly Owned[], state: RecordState): Promise<boolean[]> {
    const records = await this.table.readOwners(session, owners);
    return owners.map((owned) => {
      const record = records.get(nameOf(owned));
      return record?.state === state && record.owner.equals(owned.owner);
    });
  }
}

/** Large items are batched apart, so that they do not delay small ones. */
function bySize<Item extends Owned, Result = boolean>(options: {
  name: string;
  mayBlock?: boolean;
  bytesOf: (item: Item) => number;
  run: (items: Item[], bytes: number, facts: BatchFacts) => Promise<Result[]>;
}): (item: Item) => Promise<Result> {
  const { name, bytesOf } = options;
  const run = (items: Item[], facts: BatchFacts) =>
    options.run(
      items,
      items.reduce((sum, item) => sum + bytesOf(item), 0),
      facts,
    );
  const small = new Batcher({ ...options, run, tenantOf: scopeOf });
  const large = new Batcher({ ...options, run, tenantOf: scopeOf, name: `large_${name}`, mayBlock: true });
  return (item) => (bytesOf(item) > BATCHED_BYTES ? large : small).submit(item);
}

function mergeFrames(steps: SavedStep[]): SavedStep[] {
  const merged = new Map<Buffer, SavedStep>();
  for (const step of steps) {
    const earlier = merged.get(step.owner);
    merged.set(step.owner, earlier ? { ...step, frame: Buffer.concat([earlier.frame, step.frame]) } : step);
  }
  return [...merged.values()];
}
