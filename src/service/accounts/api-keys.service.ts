import { Injectable } from '@nestjs/common';
import { Database } from '../../shared/mysql/database.js';
import type { Session } from '../../shared/mysql/session.js';
import { epochMs, fromNow, NOW, sql, type Sql } from '../../shared/mysql/sql.js';
import { isId } from './account-name.js';
import { API_KEY_PATTERN, hashApiKey, newApiKey } from './api-key.js';

export interface KeyInfo {
  id: number;
  accountId: number;
  hint: string;
  active: boolean;
  createdAt: Date;
  /** In the future while a rotated key has time left. */
  revokedAt: Date | null;
}

/** The only time that a key can be read. */
export type IssuedKey = KeyInfo & { apiKey: string };

export const IS_ACTIVE = sql`(revoked_at IS NULL OR revoked_at>${NOW})`;

/** Safe to repeat. */
export async function insertKey(session: Session, accountId: number, apiKey: string): Promise<void> {
  await session.write(sql`
    INSERT INTO api_keys (account_id, hash, hint, created_at)
    VALUES (${accountId},${hashApiKey(apiKey)},${apiKey.slice(-4)},${NOW}) ON DUPLICATE KEY UPDATE id=id`);
}

/** A key's end can come closer, but never move away. */
function endKey(id: number, graceMs: number): Sql {
  const end = fromNow(graceMs);
  return sql`UPDATE api_keys SET revoked_at=${end} WHERE id=${id} AND (revoked_at IS NULL OR revoked_at>${end})`;
}

@Injectable()
export class ApiKeysService {
  constructor(private readonly database: Database) {}

  list(accountId: number): Promise<KeyInfo[]> {
    return this.select(sql`account_id=${accountId}`);
  }

  /** By its id, or by the key itself, which is all that one has of a key that has leaked. */
  async find(idOrKey: string): Promise<KeyInfo> {
    const text = idOrKey.trim();
    if (!isId(text) && !API_KEY_PATTERN.test(text)) {
      throw new Error('Name the API key by its id from "onceover key list", or give the whole key.');
    }
    const [key] = await this.select(isId(text) ? sql`id=${Number(text)}` : sql`hash=${hashApiKey(text)}`);
    if (!key) throw new Error('There is no such API key. See "onceover key list".');
    return key;
  }

  issue(accountId: number): Promise<IssuedKey> {
    return this.issueWith(accountId);
  }

  /** Issues a key in place of `old`, which works for `graceMs` more. */
  async rotate(old: KeyInfo, graceMs: number): Promise<IssuedKey> {
    if (!old.active) throw new Error('That API key is revoked already. Use "onceover key issue".');
    return this.issueWith(old.accountId, endKey(old.id, graceMs));
  }

  async revoke(id: number): Promise<void> {
    await this.database.write(endKey(id, 0));
  }

  private async issueWith(accountId: number, alongside?: Sql): Promise<IssuedKey> {
    const apiKey = newApiKey();
    await this.database.transaction(async (session) => {
      await insertKey(session, accountId, apiKey);
      if (alongside) await session.write(alongside);
    });
    return { ...(await this.find(apiKey)), apiKey };
  }

  private async select(where: Sql): Promise<KeyInfo[]> {
    type Row = Pick<KeyInfo, 'id' | 'accountId' | 'hint'> &
      Record<'active' | 'createdAt' | 'revokedAt', unknown>;
    const rows = await this.database.rows<Row>(sql`
      SELECT id, account_id accountId, hint, ${IS_ACTIVE} active,
        ${epochMs(sql`created_at`)} createdAt, ${epochMs(sql`revoked_at`)} revokedAt
      FROM api_keys WHERE ${where} ORDER BY id`);
    return rows.map((row) => ({
      ...row,
      active: Number(row.active) === 1,
      createdAt: new Date(Number(row.createdAt)),
      revokedAt: row.revokedAt === null ? null : new Date(Number(row.revokedAt)),
    }));
  }
}
