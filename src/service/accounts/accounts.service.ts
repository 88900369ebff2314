import { Injectable } from '@nestjs/common';
import { Raw, type FindManyOptions } from 'typeorm';
import { Database } from '../../shared/mysql/database.js';
import { ApiError, invalidRequest } from '../platform/api/api-error.js';
import { withRepository } from '../platform/repository.js';
import { cleanName, isId } from './account-name.js';
import { Account } from './account.entity.js';

const MAX_MATCHES = 10;

/** A run of spaces of any kind, with those of no width that come with pasted text. */
const SPACING = '[[:space:]\u200b\u2060\ufeff]+';

const folded = (text: string) => `LOWER(TRIM(REGEXP_REPLACE(${text},:spacing,' ')))`;

/** Matches the name in any letter case and spacing. */
export function namedAlike(name: string) {
  return { name: Raw((column) => `${folded(column)}=${folded(':name')}`, { name, spacing: SPACING }) };
}

@Injectable()
export class AccountsService {
  constructor(private readonly database: Database) {}

  /** In order of id. */
  list(options: FindManyOptions<Account> = {}): Promise<Account[]> {
    return withRepository(this.database, Account, (accounts) =>
      accounts.find({ ...options, order: { id: 'ASC' } }),
    );
  }

  /**
   * Finds an account by its id or its name, and refuses a name that old accounts share. Letter case and spacing
   * count only where they tell two names apart.
   */
  async find(idOrName: string | number): Promise<Account> {
    const name = cleanName(String(idOrName));
    for (const where of isId(name) ? [{ id: Number(name) }] : [{ name }, namedAlike(name)]) {
      const found = await this.list({ where, take: MAX_MATCHES });
      if (found.length === 1) return found[0]!;
      if (found.length > 1) {
        const ids = found.map(({ id }) => id).join(', ');
        throw invalidRequest(`More than one account is named ${JSON.stringify(name)}. Give its id: ${ids}`);
      }
    }
    throw new ApiError('not_found', `There is no account ${JSON.stringify(name)}.`);
  }
}
