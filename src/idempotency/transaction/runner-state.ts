// Tracks TypeORM's query runners, and the transactions that the app has open on their own connections. An outer
// interceptor's transaction must join the handler's, and a step must not write in a transaction that began before it.
import type { DataSource, QueryRunner } from 'typeorm';
import type { Isolation } from '../options.js';
import type { JoinedTransaction } from './joined-transaction.js';
import type { Savepoint } from './savepoints.js';
import { currentScope, enterScope } from './scope.js';
import { changesSession, controlOf, describeStatement } from './statements.js';

/** What we know about one of TypeORM's query runners. */
interface RunnerState {
  /** Set while the runner has a savepoint open in this transaction. Its statements then go there from any async context. */
  transaction?: JoinedTransaction;
  /** The callback that was given the runner's manager. The runner's outermost transaction needs no savepoint. */
  givenTo?: 'transaction' | 'onCommit';
  /** The isolation level that the runner has asked for its next transaction. */
  isolation?: Isolation;
  /** The transaction open on the runner's own connection. `joining` is set once it becomes a savepoint of ours. */
  own?: { runner: QueryRunner; startedAt: number; hasLocks: boolean; joining?: Promise<Savepoint> };
  /** The runner has set a variable or a session setting, on its own connection or on ours. */
  hasSetSession?: boolean;
  /** The runner has made a locking read, in the same async context that called its `startTransaction()`. */
  hasLockedInScope?: boolean;
  /** The runner has sent a statement in a transaction of ours. */
  hasSent?: boolean;
  /** TypeORM is about to tell subscribers of a commit that is not real yet. */
  mutesCommitEvent?: boolean;
  /** The runner's latest delayed commit event. The next one waits for it, so that subscribers get them in order. */
  lastEvent?: Promise<void>;
}

const STATE = Symbol('onceover');

export function stateOf(runner: QueryRunner): RunnerState {
  return ((runner as { [STATE]?: RunnerState })[STATE] ??= {});
}

/** The runner of the app's open transaction that the running code is in. */
export function outerRunner({ driver }: DataSource): QueryRunner | undefined {
  const outer = currentScope()?.outer;
  const runner = outer?.runner as (QueryRunner & { driver: unknown }) | undefined;
  return runner?.driver === driver && stateOf(runner).own === outer ? runner : undefined;
}

export const stepInTransaction = (name: string) =>
  new Error(
    `The step "${name}" is inside an open transaction, whose rollback would undo writes that it has saved as done. Make that whole transaction one execution.transaction()`,
  );

export function noteOwnBegin(runner: QueryRunner): void {
  const state = stateOf(runner);
  if (state.own) return;
  state.own = { runner, startedAt: performance.now(), hasLocks: false };
  enterScope({ ...currentScope(), outer: state.own });
}

export function noteOwnEnd(runner: QueryRunner): void {
  const state = stateOf(runner);
  if (state.own) state.own = state.isolation = undefined;
}

/** Call it before a statement goes to the runner's own connection. It throws for one that must not go. */
export function noteOwnStatement(runner: QueryRunner, text: string): void {
  const state = stateOf(runner);
  const control = controlOf(text);
  if (control?.action === 'choose') state.isolation = control.isolation;
  else if (control?.action === 'begin') noteOwnBegin(runner);
  else if (control && !control.isNested) noteOwnEnd(runner);
  if (control) return;
  state.hasSetSession ||= changesSession(text);
  if (!state.own) return;
  const { locks, writes } = describeStatement(text, true);
  const step = currentScope()?.step;
  if (writes && step && state.own.startedAt < step.startedAt) throw stepInTransaction(step.name);
  state.own.hasLocks ||= locks;
}
