import type { QueryRunner } from 'typeorm';

/** Sets flags of a query runner that TypeORM declares read-only. */
export function setRunnerState(
  runner: QueryRunner,
  state: Partial<Pick<QueryRunner, 'isTransactionActive' | 'isReleased'>>,
): void {
  Object.assign(runner, state);
}
