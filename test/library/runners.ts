// Transactions that an app drives itself, through a query runner.
import { catchError, concatMap, finalize } from 'rxjs';
import type { DataSource } from 'typeorm';

/** A transaction as apps write it with a query runner. */
export async function withRunner(dataSource: DataSource, work, isolation?) {
  const runner = dataSource.createQueryRunner();
  await runner.connect();
  try {
    await runner.startTransaction(isolation);
    const result = await work(runner.manager);
    await runner.commitTransaction();
    return result;
  } catch (error) {
    await runner.rollbackTransaction();
    throw error;
  } finally {
    await runner.release();
  }
}

export async function begunRunner(dataSource: DataSource) {
  const runner = dataSource.createQueryRunner();
  await runner.connect();
  await runner.startTransaction();
  return runner;
}

/** The operators with which an interceptor ends its runner's transaction. */
export const ending = (runner) => (source) =>
  source.pipe(
    concatMap((value) => runner.commitTransaction().then(() => value)),
    catchError((error) => runner.rollbackTransaction().then(() => Promise.reject(error))),
    finalize(() => void runner.release()),
  );
