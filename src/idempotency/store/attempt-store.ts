import { Batcher } from '../../shared/mysql/batcher.js';
import { SILENCE_LIMIT_S } from '../../shared/mysql/connection.js';
import type { Database } from '../../shared/mysql/database.js';
import type { Session } from '../../shared/mysql/session.js';
import { BATCHED_BYTES, type KeyTable } from './key-table.js';
import { scopeOf, type Completion, type Owned, type RecordState, type SavedStep } from './records.js';
import type { SharedCommits } from './shared-commits.js';

/** With the usual deadline, this is longer than a paused process can hold a lock that the writes wait for. */
const LONE_EXTRA_MS = 0.75 * SILENCE_LIMIT_S * 1000;

const FAIR = { tenantOf: scopeOf, largeBytes: BATCHED_BYTES };
const RESPONSES = { ...FAIR, bytesOf: ({ response }: Completion) => response.length };

/** What an owner writes, in batches. All but `suspend` resolve to false if the key has passed to another owner. */
export class AttemptStore {
  /** An attempt makes one call at a time, so a batch has no two entries for one key. */
  readonly saveStep = this.database.batched(
    { ...FAIR, name: 'step', bytesOf: (step: SavedStep) => step.frame.length },
    async (session, steps, tries) => {
      // An earlier try may have been committed, though its answer was lost.
      const saved = tries > 0 ? await this.table.wereSaved(session, steps) : [];
      const unsaved = steps.filter((_, index) => !saved[index]);
      const all = unsaved.length === 0 || (await this.table.appendSteps(session, unsaved)) === unsaved.length;
      return all ? steps.map(() => true) : this.areOwned(session, steps, 'running');
    },
  );

  /** Stores a response that has no writes. */
  readonly complete = this.database.batched({ ...RESPONSES, name: 'complete' }, async (session, batch) => {
    const all = (await session.write(this.table.completion(batch))) === batch.length;
    return all ? batch.map(() => true) : this.areOwned(session, batch, 'completed');
  });

  /** Stores a response with its shared writes. */
  readonly commit = new Batcher({
    ...RESPONSES,
    name: 'commit',
    mayBlock: true,
    run: (completions: Completion[], facts) => this.shared.commit(completions, facts),
  }).submit;

  /** For a response whose batch has stalled. It then delays nobody else, and gets more time. */
  readonly commitAlone = new Batcher({
    name: 'lone_commit',
    maxItems: 1,
    concurrency: () => 3,
    run: (completions: Completion[], facts) => this.shared.commit(completions, facts, LONE_EXTRA_MS),
  }).submit;

  readonly suspend = this.database.batched({ name: 'suspend' }, async (session, owners: Owned[]) => {
    await this.table.suspend(session, owners);
  });

  readonly free = this.database.batched({ name: 'free' }, async (session, owners: Owned[]) => {
    if ((await this.table.free(session, owners)) === owners.length) return owners.map(() => true);
    // Only a first attempt frees, and its token is the execution's id, which a successor keeps.
    const records = await this.table.read(session, owners);
    return owners.map(({ owner }, index) => !records[index]?.executionId.equals(owner));
  });

  constructor(
    private readonly database: Database,
    private readonly table: KeyTable,
    private readonly shared: SharedCommits,
  ) {}

  /** A write that matched nothing was fenced off, or was committed by a try whose answer was lost. */
  private async areOwned(session: Session, owners: readonly Owned[], state: RecordState): Promise<boolean[]> {
    return (await this.table.readOwned(session, owners)).map((row) => row?.state === state);
  }
}
