import type { INestApplicationContext } from '@nestjs/common';
import { DEADLINE_MS } from '../../shared/mysql/database.js';
import { atMost } from '../../shared/mysql/deadline.js';
import { Engine } from '../engine.js';
import { idempotencyEntities, idempotencyMigrations } from '../schema.js';
import { commitFaults } from './fail-commit.js';

/**
 * For between tests: empties the library's tables, and makes them again if `synchronize(true)` or
 * `dropDatabase()` has dropped them. Every key is new afterwards.
 */
export async function resetIdempotency(app: Pick<INestApplicationContext, 'get'>): Promise<void> {
  const engine = app.get<unknown>(Engine, { strict: false });
  // PassThroughEngine keeps nothing.
  if (!(engine instanceof Engine)) return;
  commitFaults.delete(engine);
  // A deferred call of the last test must not act during the next.
  await atMost(DEADLINE_MS, engine.runner.whenIdle());
  const { tablePrefix } = engine.settings;
  const runner = engine.database.appDataSource.createQueryRunner('master');
  try {
    for (const Migration of idempotencyMigrations(tablePrefix)) await new Migration().up(runner);
    for (const { options } of idempotencyEntities(tablePrefix))
      await runner.query(`DELETE FROM \`${options.tableName}\``);
  } finally {
    await runner.release();
  }
}
