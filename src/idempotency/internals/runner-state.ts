import type { QueryRunner } from 'typeorm';

/** Sets flags that TypeORM reads on a runner, and keeps for itself to write. */
export function setRunnerState(
  runner: QueryRunner,
  state: Partial<Pick<QueryRunner, 'isTransactionActive' | 'isReleased'>>,
): void {
  Object.assign(runner, state);
}
