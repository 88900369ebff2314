import type { EntityTarget, ObjectLiteral, Repository } from 'typeorm';
import { DEADLINE_MS, noAnswer, type Database } from '../../shared/mysql/database.js';
import { withDeadline } from '../../shared/mysql/deadline.js';
import { classify, DatabaseUnavailableError, describeError } from '../../shared/mysql/errors.js';

/** Reads through an entity's repository. Routes use this, because they must answer 503 in an outage, not wait. */
export async function withRepository<Entity extends ObjectLiteral, T>(
  database: Database,
  entity: EntityTarget<Entity>,
  work: (repository: Repository<Entity>) => Promise<T>,
): Promise<T> {
  try {
    return await withDeadline(work(database.appDataSource.getRepository(entity)), DEADLINE_MS, noAnswer);
  } catch (error) {
    throw classify(error) === 'rejected' ? error : new DatabaseUnavailableError(describeError(error));
  }
}
