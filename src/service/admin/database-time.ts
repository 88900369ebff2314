import type { Session } from '../../shared/mysql/session.js';
import { epochMs, NOW, sql } from '../../shared/mysql/sql.js';

/** The time on the database's clock, in milliseconds since 1970. */
export async function databaseTimeMs(session: Pick<Session, 'rows'>): Promise<number> {
  const [now] = await session.rows<{ ms: string }>(sql`SELECT ${epochMs(NOW)} ms`);
  return Number(now!.ms);
}
