import { Injectable } from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import { Repository } from 'typeorm';
import { Database } from '../../shared/mysql/database.js';
import type { Session } from '../../shared/mysql/session.js';
import { fromNow, NOW, sql, type Sql } from '../../shared/mysql/sql.js';
import { isId } from './account-name.js';
import { ApiKey } from './api-key.entity.js';
import { API_KEY_PATTERN, hashApiKey, newApiKey } from './api-key.js';

/** A new key with its secret, which is not stored and cannot be read again. */
export type IssuedKey = ApiKey & { apiKey: string };

/** Safe to repeat. */
export async function insertKey(session: Session, accountId: number, apiKey: string): Promise<void> {
  await session.write(sql`
    INSERT INTO api_keys (account_id, hash, hint, created_at)
    VALUES (${accountId},${hashApiKey(apiKey)},${apiKey.slice(-4)},${NOW}) ON DUPLICATE KEY UPDATE id=id`);
}

/** Revokes a key after `graceMs`, unless it is due to be revoked sooner. */
function revokeAfter(id: number, graceMs: number): Sql {
  const end = fromNow(graceMs);
  return sql`UPDATE api_keys SET revoked_at=${end} WHERE id=${id} AND (revoked_at IS NULL OR revoked_at>${end})`;
}

@Injectable()
export class ApiKeysService {
  constructor(
    @InjectRepository(ApiKey) private readonly keys: Repository<ApiKey>,
    private readonly database: Database,
  ) {}

  list(accountId: number): Promise<ApiKey[]> {
    return this.keys.find({ where: { accountId }, order: { id: 'ASC' } });
  }

  /** By its id, or by the key itself, which is all that one has of a key that has leaked. */
  async find(idOrKey: string): Promise<ApiKey> {
    const text = idOrKey.trim();
    if (!isId(text) && !API_KEY_PATTERN.test(text)) {
      throw new Error('Name the API key by its id from "onceover key list", or give the whole key.');
    }
    const key = await this.keys.findOneBy(isId(text) ? { id: Number(text) } : { hash: hashApiKey(text) });
    if (!key) throw new Error('There is no such API key. See "onceover key list".');
    return key;
  }

  issue(accountId: number): Promise<IssuedKey> {
    return this.issueWith(accountId);
  }

  /** Issues a key in place of `old`, which works for `graceMs` more. */
  async rotate(old: ApiKey, graceMs: number): Promise<IssuedKey> {
    if (!old.active) throw new Error('That API key is revoked already. Use "onceover key issue".');
    return this.issueWith(old.accountId, revokeAfter(old.id, graceMs));
  }

  async revoke(id: number): Promise<void> {
    await this.database.write(revokeAfter(id, 0));
  }

  private async issueWith(accountId: number, alongside?: Sql): Promise<IssuedKey> {
    const apiKey = newApiKey();
    await this.database.transaction(async (session) => {
      await insertKey(session, accountId, apiKey);
      if (alongside) await session.write(alongside);
    });
    return Object.assign(await this.find(apiKey), { apiKey });
  }
}
