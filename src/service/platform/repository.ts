import type { EntityTarget, ObjectLiteral, Repository } from 'typeorm';
import type { Database } from '../../shared/mysql/database.js';

/**
 * Runs `work` on an entity's repository, with the deadline and retries of `database`. Routes use this, because an
 * injected repository would wait through an outage where they must answer 503.
 */
export function withRepository<Entity extends ObjectLiteral, T>(
  database: Database,
  entity: EntityTarget<Entity>,
  work: (repository: Repository<Entity>) => Promise<T>,
): Promise<T> {
  return database.run((connection) =>
    connection.managedTransaction((manager) => work(manager.getRepository(entity))),
  );
}
