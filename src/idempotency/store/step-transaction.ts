import type { PoolConnection } from 'mysql2';
import type { EntityManager, QueryRunner } from 'typeorm';
import { failOnceRolledBack, hangUp, SILENCE_LIMIT_S } from '../../shared/mysql/connection.js';
import { DEADLINE_MS, type Database } from '../../shared/mysql/database.js';
import { withDeadline } from '../../shared/mysql/deadline.js';
import { classify, DatabaseUnavailableError } from '../../shared/mysql/errors.js';
import { ManagerSession } from '../../shared/mysql/session.js';
import { sql } from '../../shared/mysql/sql.js';
import type { KeyTable } from './key-table.js';
import type { SavedStep } from './records.js';

const expire = () => new DatabaseUnavailableError(`no answer in ${DEADLINE_MS} ms`);

/**
 * Commits the writes of `work` with the step that it returns, on the app's own pool. The key's row is
 * locked last and briefly, so long work delays neither lease renewals nor retries.
 */
export async function commitWithStep(
  database: Database,
  table: KeyTable,
  work: (manager: EntityManager) => Promise<SavedStep>,
): Promise<boolean> {
  const runner = database.appDataSource.createQueryRunner();
  const raw = (await runner.connect()) as PoolConnection;
  failOnceRolledBack(runner);
  let step: SavedStep | undefined;
  try {
    // A connection that died unnoticed in the pool would otherwise hold the key for as long as TCP waits.
    await withDeadline(runner.startTransaction(), DEADLINE_MS, expire);
    step = await work(runner.manager);
    return await withDeadline(fenceAndCommit(runner, table, step), DEADLINE_MS, expire);
  } catch (error) {
    // Past `work`, the connection has our session setting and perhaps a commit in doubt.
    if (step || classify(error) === 'connection') hangUp(raw);
    else await runner.rollbackTransaction().catch(() => hangUp(raw));
    const attempted = step;
    if (attempted && (await database.run((session) => table.hasStep(session, attempted)))) return true;
    throw error;
  } finally {
    await runner.release();
  }
}

async function fenceAndCommit(runner: QueryRunner, table: KeyTable, step: SavedStep): Promise<boolean> {
  const session = new ManagerSession(runner.manager);
  await session.write(
    sql`SET @onceover_wait=@@SESSION.wait_timeout, SESSION wait_timeout=${SILENCE_LIMIT_S}`,
  );
  const owned = (await table.appendSteps(session, [step])) === 1;
  await (owned ? runner.commitTransaction() : runner.rollbackTransaction());
  await session.write(sql`SET SESSION wait_timeout=@onceover_wait`);
  return owned;
}
