import { Injectable } from '@nestjs/common';
import { Database } from '../../shared/mysql/database.js';
import { ApiError, invalidRequest } from '../platform/api/api-error.js';
import { withRepository } from '../platform/repository.js';
import { isId } from './account-name.js';
import { ApiKey } from './api-key.entity.js';
import { API_KEY_PATTERN, hashApiKey } from './api-key.js';

@Injectable()
export class ApiKeysService {
  constructor(private readonly database: Database) {}

  list(accountId: number): Promise<ApiKey[]> {
    return withRepository(this.database, ApiKey, (keys) =>
      keys.find({ where: { accountId }, order: { id: 'ASC' } }),
    );
  }

  /** Takes the key's id, or the key itself, since whoever finds a leaked key has nothing else. */
  async find(idOrKey: string): Promise<ApiKey> {
    const text = idOrKey.trim();
    if (!isId(text) && !API_KEY_PATTERN.test(text)) {
      throw invalidRequest(
        "Name the API key by its id in the account's list of keys, or give the whole key.",
      );
    }
    const key = await withRepository(this.database, ApiKey, (keys) =>
      keys.findOneBy(isId(text) ? { id: Number(text) } : { hash: hashApiKey(text) }),
    );
    if (!key) throw new ApiError('not_found', 'There is no such API key.');
    return key;
  }
}
