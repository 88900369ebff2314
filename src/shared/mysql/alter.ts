import { setTimeout as sleep } from 'node:timers/promises';
import type { QueryRunner } from 'typeorm';
import { classify } from './errors.js';

const PAUSE_MS = 2000;
const MAX_TRIES = 90;

/**
 * An ALTER waits for every open transaction that has used its table, such as a backup's, and all other
 * statements on the table queue behind it. So it waits one second at a time, and lets them pass in between.
 */
export async function alterBesideTraffic(runner: QueryRunner, statement: string): Promise<void> {
  const [{ seconds }] = (await runner.query('SELECT @@lock_wait_timeout seconds')) as [{ seconds: unknown }];
  await runner.query('SET SESSION lock_wait_timeout=1');
  try {
    for (let tries = 1; ; tries++) {
      try {
        await runner.query(statement);
        return;
      } catch (error) {
        if (classify(error) !== 'contention' || tries === MAX_TRIES) throw error;
      }
      await sleep(PAUSE_MS);
    }
  } finally {
    await runner.query(`SET SESSION lock_wait_timeout=${Number(seconds)}`);
  }
}

export async function hasRows(runner: QueryRunner, query: string): Promise<boolean> {
  return ((await runner.query(query)) as unknown[]).length > 0;
}
