import type { EntityManager } from 'typeorm';
import type { Refusal } from '../refusal.js';
import { afterCommit } from '../transaction/hooks.js';
import type { CommitWriter, Completion } from './records.js';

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
 * on the DataSource they go in one round trip with the responses and the COMMIT, so no row stays locked
 * across the network. The planner must not change its items.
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
