import type { EntityManager } from 'typeorm';
import { deadlineFor } from '../../shared/mysql/database.js';
import { outsideRequests } from '../../shared/outside-requests.js';
import type { StepValues } from '../codec/step-value.js';
import type { Refusal } from '../refusal.js';
import { afterCommit } from '../transaction/hooks.js';
import type { Transaction } from '../transaction/transaction.js';
import type { CommitWrite, CommitWriter, Completion } from './records.js';

export interface PlanContext {
  /** Reads rows in the transaction now. What it locks stays locked for a round trip. Writes belong in the plan. */
  query: (text: string) => Promise<unknown>;
  /** Whether the statements may rest on an assumption. If one of them then fails, the planner is asked again without. */
  optimistic: boolean;
}

export interface CommitPlan {
  /** The writes of all the items that are not refused. */
  statements: string[];
  /** At the index of each item that is refused. */
  refusals?: (Refusal | undefined)[];
  /** Called once the statements are known to be committed. A lost connection can hide that. */
  onCommitted?: () => unknown;
}

export type Planner<Item> = (items: Item[], context: PlanContext) => CommitPlan | Promise<CommitPlan>;

const planners = new WeakMap<object, Planner<never>>();

/**
 * Makes a shared `onCommit` write that gives its statements instead of running them. With `multipleStatements`
 * on the DataSource, except on Galera, they go in one round trip with the responses and the COMMIT, so they lock no row
 * across the network. The planner must reach MySQL only through `query`, and must not change its items.
 */
export function plannedWrite<Item>(planner: Planner<Item>): CommitWriter<Item> {
  const write = async (manager: EntityManager, items: Item[]): Promise<void> => {
    const plan = await planner(items, { query: (text) => manager.query(text), optimistic: false });
    const refusal = plan.refusals?.find(Boolean);
    if (refusal) throw refusal;
    for (const statement of plan.statements) await manager.query(statement);
    if (plan.onCommitted) afterCommit(plan.onCommitted);
  };
  planners.set(write, planner);
  return write;
}

/** The planner of a batch, if each of its requests has that one write and no other. */
export function plannerOf(completions: readonly Completion[]): Planner<unknown> | undefined {
  const { writer } = completions[0]!.writes[0]!;
  const isSole = completions.every(({ writes }) => writes.length === 1 && writes[0]!.writer === writer);
  return isSole ? (planners.get(writer) as Planner<unknown> | undefined) : undefined;
}

/**
 * Makes the `onCommit` writes of some requests. A shared function gets copies of the items, since a batch
 * that fails is tried again and TypeORM's listeners change what they are given.
 */
export async function applyWrites(
  transaction: Transaction,
  completions: readonly Completion[],
  values: StepValues,
): Promise<void> {
  const bytes = completions.reduce((sum, { response }) => sum + response.length, 0);
  transaction.deadlineMs = deadlineFor(bytes).deadlineMs;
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
