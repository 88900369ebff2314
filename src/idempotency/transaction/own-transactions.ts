// Follows the transactions that the app has open on its own connections. An outer interceptor's joins the
// handler's, and a step must not write in one.
import type { DataSource, QueryRunner } from 'typeorm';
import { stateOf } from './runner-state.js';
import { currentScope, enterScope, releaseScopes, retainScopes } from './scope.js';
import { changesSession, controlOf, describeStatement } from './statements.js';

let followsCallers = false;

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
