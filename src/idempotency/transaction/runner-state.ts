import type { QueryRunner } from 'typeorm';
import type { Isolation } from '../options.js';
import type { JoinedTransaction } from './joined-transaction.js';
import type { Savepoint } from './savepoints.js';

/** What we know about one of TypeORM's query runners. */
export interface RunnerState {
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

export function stateOf(runner: QueryRunner): RunnerState {
  return ((runner as { [STATE]?: RunnerState })[STATE] ??= {});
}
