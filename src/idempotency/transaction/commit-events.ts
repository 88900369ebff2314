import type { QueryRunner } from 'typeorm';
import { stateOf } from './runner-state.js';
import type { Listener } from './transaction.js';

/** A released runner still remembers the connection that it has given back. */
const NOT_RELEASED = {
  isReleased: false,
  databaseConnection: undefined,
  databaseConnectionPromise: undefined,
};

/**
 * Tells TypeORM's subscribers how a nested transaction really ended. They get its own runner, with the `data`
 * that it had at its commit, and may query through it although it was released.
 */
export function commitEventOf(runner: QueryRunner): Listener {
  const { data } = runner;
  const state = stateOf(runner);
  return (outcome) => {
    if (outcome === 'in doubt') return undefined;
    const broadcast = async () => {
      const before = { data: runner.data, isReleased: runner.isReleased };
      Object.assign(runner, { data }, before.isReleased && NOT_RELEASED);
      try {
        await runner.broadcaster.broadcast(
          outcome === 'committed' ? 'AfterTransactionCommit' : 'AfterTransactionRollback',
        );
      } finally {
        runner.data = before.data;
        if (before.isReleased) await runner.release();
      }
    };
    return (state.lastEvent = state.lastEvent?.then(broadcast, broadcast) ?? broadcast());
  };
}
