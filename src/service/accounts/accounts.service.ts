import { Injectable } from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import { Raw, Repository } from 'typeorm';
import { Database } from '../../shared/mysql/database.js';
import type { Session } from '../../shared/mysql/session.js';
import { NOW, sql } from '../../shared/mysql/sql.js';
import { cleanName, isId } from './account-name.js';
import { Account } from './account.entity.js';
import { hashApiKey, newApiKey } from './api-key.js';
import { insertKey } from './api-keys.service.js';
import { DEFAULT_RATE_LIMIT } from './rate-limit.js';

const MAX_MATCHES = 10;

@Injectable()
export class AccountsService {
  constructor(
    @InjectRepository(Account) private readonly accounts: Repository<Account>,
    private readonly database: Database,
  ) {}

  /** The account, its first API key and whatever `fund` writes commit together, or not at all. */
  async create(
    name: string,
    rateLimit = DEFAULT_RATE_LIMIT,
    fund?: (session: Session, id: number) => Promise<unknown>,
  ): Promise<{ id: number; apiKey: string }> {
    const apiKey = newApiKey();
    const id = await this.database.transaction(async (session) => {
      // An earlier try may have committed and lost its answer.
      const [made] = await session.rows<{ id: number }>(
        sql`SELECT account_id id FROM api_keys WHERE hash=${hashApiKey(apiKey)}`,
      );
      if (made) return made.id;
      await session.write(
        sql`INSERT INTO accounts (name, rate_limit, created_at) VALUES (${name},${rateLimit},${NOW})`,
      );
      const [row] = await session.rows<{ id: string }>(sql`SELECT LAST_INSERT_ID() id`);
      const accountId = Number(row!.id);
      await insertKey(session, accountId, apiKey);
      await fund?.(session, accountId);
      return accountId;
    });
    return { id, apiKey };
  }

  list(): Promise<Account[]> {
    return this.accounts.find({ order: { id: 'ASC' } });
  }

  /** By id, or by a name that only one account has. Letter case counts only where it tells two apart. */
  async find(idOrName: string): Promise<Account> {
    const name = cleanName(idOrName);
    const anyCase = Raw((column) => `LOWER(${column})=LOWER(:name)`, { name });
    for (const where of isId(name) ? [{ id: Number(name) }] : [{ name }, { name: anyCase }]) {
      const found = await this.accounts.find({ where, order: { id: 'ASC' }, take: MAX_MATCHES });
      if (found.length === 1) return found[0]!;
      if (found.length > 1) {
        const ids = found.map(({ id }) => id).join(', ');
        throw new Error(`More than one account is named ${JSON.stringify(name)}. Give its id: ${ids}`);
      }
    }
    throw new Error(`There is no account ${JSON.stringify(name)}. See "onceover account list".`);
  }

  async update(id: number, changes: Partial<Pick<Account, 'suspended' | 'rateLimit'>>): Promise<void> {
    await this.accounts.update({ id }, changes);
  }
}
