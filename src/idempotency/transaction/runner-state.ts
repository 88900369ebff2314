// Tracks TypeORM's query runners, and the transactions that the app has open on their own connections. An outer
// interceptor's transaction must join the handler's, and a step must not write in a transaction that began before it.
import type { DataSource, QueryRunner } from 'typeorm';
import type { Isolation } from '../options.js';
import type { JoinedTransaction } from './joined-transaction.js';
import type { Savepoint } from './savepoints.js';
import { currentScope, enterScope, releaseScopes, retainScopes } from './scope.js';
import { changesSession, controlOf, describeStatement } from './statements.js';

/** What we know about one of TypeORM's query runners. */
interface RunnerState {
  /** The transaction of ours in which it has a nested one open. Its statements go there from any async context. */
  transaction?: JoinedTransaction;
  /** Its manager is one that we gave to a callback. Its outermost transaction is ours, and needs no savepoint. */
  givenTo?: 'transaction' | 'onCommit';
  /** The isolation level that it has asked for its next transaction. */
  isolation?: Isolation;
  /** The transaction that it has open on a connection of its own. */
  own?: { startedAt: number; hasLocks: boolean; joining?: Promise<Savepoint> };
  /** It has set a variable or the like, on its own connection or on ours. */
  hasSetSession?: boolean;
  /** It has locked rows from code that the async context shows to have begun its transaction. */
  hasLockedInScope?: boolean;
  hasSent?: boolean;
  /** TypeORM is about to tell subscribers of a commit that is not real yet. */
  mutesCommitEvent?: boolean;
  /** Subscribers hear of its commits one after another. */
  lastEvent?: Promise<void>;
}

const STATE = Symbol('onceover');

let followsCallers = false;

export function stateOf(runner: QueryRunner): RunnerState {
  return ((runner as { [STATE]?: RunnerState })[STATE] ??= {});
}

/** From now on, the async context tells which of them the running code is in. That costs a little before Node 24. */
export function followCallers(): void {
  followsCallers = true;
}

/** The runner of the app's open transaction that the running code is in. */
export function outerRunner({ driver }: DataSource): QueryRunner | undefined {
  const runner = currentScope()?.outer as (QueryRunner & { driver: unknown }) | undefined;
  return runner?.driver === driver && stateOf(runner).own ? runner : undefined;
}

export const stepInTransaction = (name: string) =>
  new Error(
    `The step "${name}" is inside an open transaction, whose rollback would undo writes that it has saved as done. Make that whole transaction one execution.transaction()`,
  );

export function noteOwnBegin(runner: QueryRunner): void {
  const state = stateOf(runner);
  if (state.own) return;
  state.own = { startedAt: performance.now(), hasLocks: false };
  retainScopes();
  if (followsCallers) enterScope({ ...currentScope(), outer: runner });
}

export function noteOwnEnd(runner: QueryRunner): void {
  const state = stateOf(runner);
  if (!state.own) return;
  state.own = state.isolation = undefined;
  releaseScopes();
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
