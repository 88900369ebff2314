import { deadlineFor } from '../../shared/mysql/database.js';
import { outsideRequests } from '../../shared/outside-requests.js';
import type { StepValues } from '../codec/step-value.js';
import type { CommitWrite, CommitWriter, Completion } from './records.js';
import type { Transaction } from '../transaction/transaction.js';

/**
 * Makes the `onCommit` writes of some requests. A shared function gets copies of the items, since a batch
 * that fails is tried again and TypeORM's listeners change what they are given.
 */
export async function applyWrites(
  transaction: Transaction,
  completions: readonly Completion[],
  values: StepValues,
): Promise<void> {
  transaction.deadlineMs = deadlineFor(
    completions.reduce((sum, one) => sum + one.response.length, 0),
  ).deadlineMs;
  for (const [writer, writes] of groupWrites(completions)) {
    const { context } = writes[0]!;
    const items = context ? [] : writes.map(({ item }) => values.copy(item));
    const call = () => transaction.runCallback((manager) => writer(manager, items as never[]));
    await (context ? context.runInAsyncScope(call) : outsideRequests(call));
  }
}

/** Calls to one writer are joined, as far as that keeps each request's writes in the order it made them. */
function groupWrites(completions: readonly Completion[]): [CommitWriter<never>, CommitWrite[]][] {
  const rounds: Map<CommitWriter<never>, CommitWrite[]>[] = [];
  for (const { writes } of completions) {
    writes.forEach((write, position) => {
      const round = (rounds[position] ??= new Map<CommitWriter<never>, CommitWrite[]>());
      const group = round.get(write.writer);
      if (group) group.push(write);
      else round.set(write.writer, [write]);
    });
  }
  return rounds.flatMap((round) => [...round]);
}
