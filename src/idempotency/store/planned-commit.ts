import type { Connection } from '../../shared/mysql/connection.js';
import { classify } from '../../shared/mysql/errors.js';
import { assertMatched, Sql } from '../../shared/mysql/sql.js';
import type { Refusal } from '../refusal.js';
import type { KeyTable } from './key-table.js';
import type { CommitPlan, PlanContext } from './planned-writes.js';
import { nameOf, type Completion } from './records.js';

/** True if the response is stored, and false if the key has passed to another owner. */
export type CommitResult = boolean | Refusal;

/** One try at committing a batch of responses with the statements that their planner gives. */
export class PlannedCommit {
  private readonly results = new Map<Completion, CommitResult>();

  constructor(
    private readonly connection: Connection,
    private readonly table: KeyTable,
    private readonly planner: (items: unknown[], context: PlanContext) => Promise<CommitPlan>,
  ) {}

  /** `optimistic` says that none of the batch has been tried before, and that nothing has been slow. */
  async run(all: Completion[], optimistic: boolean): Promise<CommitResult[]> {
    let open = optimistic ? all : await this.stillOpen(all);
    while (open.length > 0) {
      try {
        await this.commit(open, optimistic);
        break;
      } catch (error) {
        if (classify(error) !== 'rejected') throw error;
        // MySQL hangs up after some refusals, as of a statement that is too large. That is no outage.
        await this.connection.rollBack().catch(() => Promise.reject(error as Error));
        const rest = await this.stillOpen(open);
        if (!optimistic && rest.length === open.length) throw error;
        [open, optimistic] = [rest, false];
      }
    }
    return all.map((one) => this.results.get(one) ?? true);
  }

  /** It waits for a commit whose answer was lost, so that a request is never refused for its own writes. */
  private async stillOpen(completions: Completion[]): Promise<Completion[]> {
    const rows = await this.table.readOwners(this.connection, completions, true);
    return completions.filter((one) => {
      const row = rows.get(nameOf(one));
      const state = row?.owner.equals(one.owner) ? row.state : undefined;
      if (state !== 'running') this.results.set(one, state === 'completed');
      return state === 'running';
    });
  }

  private async commit(open: Completion[], optimistic: boolean): Promise<void> {
    const { connection } = this;
    const { refusals, onCommitted } = await connection.transaction(async () => {
      const plan = await this.plan(open, optimistic);
      const accepted = open.filter((_, index) => !plan.refusals?.[index]);
      if (accepted.length > 0) {
        await connection.writeLast([
          this.table.completion(accepted),
          assertMatched(accepted.length),
          ...plan.statements.map(joinable),
        ]);
      }
      return plan;
    });
    refusals?.forEach((refusal, index) => refusal && this.results.set(open[index]!, refusal));
    onCommitted?.();
  }

  /** The planner may swallow or wrap an error that has ended the transaction, such as a deadlock. */
  private async plan(open: Completion[], optimistic: boolean): Promise<CommitPlan> {
    let failure: Error | undefined;
    const query = async (text: string) => {
      if (failure) throw failure;
      return this.connection.rows(new Sql(text)).catch((error: Error) => {
        if (classify(error) !== 'rejected') failure = error;
        throw error;
      });
    };
    const items = open.map(({ writes }) => writes[0]!.item);
    const plan = await this.planner(items, { query, optimistic }).catch((error: unknown) => {
      throw failure ?? error;
    });
    if (failure) throw failure;
    return plan;
  }
}

/** A comment at the end of a statement would otherwise take in those that follow it, and the COMMIT. */
function joinable(statement: string): Sql {
  return new Sql(`${statement.trimEnd().replace(/;$/, '')}\n`);
}
