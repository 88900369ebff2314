import type { Session } from '../../shared/mysql/session.js';
import { NOW, sql, type Sql } from '../../shared/mysql/sql.js';
import type { ApiKey } from './api-key.entity.js';

export interface AccountChanges {
  suspended?: boolean;
  rateLimit?: number;
}

/** Resolves to its id, which is the next one unless `id` is given. */
export async function insertAccount(
  session: Session,
  name: string,
  rateLimit: number,
  id?: number,
): Promise<number> {
  await session.write(sql`
    INSERT INTO accounts (id, name, rate_limit, created_at) VALUES (${id ?? null},${name},${rateLimit},${NOW})`);
  return id ?? Number((await session.rows<{ id: string }>(sql`SELECT LAST_INSERT_ID() id`))[0]!.id);
}

export async function updateAccount(
  session: Session,
  id: number,
  { suspended, rateLimit }: AccountChanges,
): Promise<void> {
  await session.write(sql`
    UPDATE accounts SET suspended=${suspended ?? sql`suspended`}, rate_limit=${rateLimit ?? sql`rate_limit`}
    WHERE id=${id}`);
}

export async function insertKey(
  session: Session,
  { accountId, hash, hint, name, test }: Pick<ApiKey, 'accountId' | 'hash' | 'hint' | 'name' | 'test'>,
): Promise<void> {
  await session.write(sql`
    INSERT INTO api_keys (account_id, hash, hint, name, test, created_at)
    VALUES (${accountId},${hash},${hint},${name},${test},${NOW}) ON DUPLICATE KEY UPDATE id=id`);
}

/** Revokes a key from the time `end`, unless it is due to be revoked sooner. */
export async function revokeKey(session: Session, hash: Buffer, end: Sql): Promise<void> {
  await session.write(
    sql`UPDATE api_keys SET revoked_at=${end} WHERE hash=${hash} AND (revoked_at IS NULL OR revoked_at>${end})`,
  );
}
