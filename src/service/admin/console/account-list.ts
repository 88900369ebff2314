import { Injectable } from '@nestjs/common';
import { And, Equal, MoreThan, Raw } from 'typeorm';
import { Database } from '../../../shared/mysql/database.js';
import { cleanName, isId } from '../../accounts/account-name.js';
import { Account } from '../../accounts/account.entity.js';
import { formatMoney } from '../../billing/money.js';
import { withRepository } from '../../platform/repository.js';

/** Keeps a statement about many accounts far inside its deadline, however many there are. */
const GROUP_SIZE = 200;

@Injectable()
export class AccountList {
  constructor(private readonly database: Database) {}

  /** `filter` is an id, or part of a name in any case and with or without accents. */
  async page(filter: string, after: number, limit: number) {
    const text = cleanName(filter);
    // In hexadecimal, so that no SQL mode can change how it is read.
    const pattern = Buffer.from(`%${text.replace(/[%_!]/g, '!$&')}%`);
    const hasText = Raw(
      (name) => `${name} LIKE CONVERT(:pattern USING utf8mb4) COLLATE utf8mb4_general_ci ESCAPE '!'`,
      { pattern },
    );
    const where = [
      { id: MoreThan(after), name: hasText },
      ...(isId(text) ? [{ id: And(MoreThan(after), Equal(Number(text))) }] : []),
    ];
    const found = await withRepository(this.database, Account, (accounts) =>
      accounts.find({ where, order: { id: 'ASC' }, take: limit }),
    );
    return found.map(({ id, name, suspended, balance, held }) => ({
      id,
      name,
      suspended,
      available: formatMoney(balance - held),
      held: formatMoney(held),
    }));
  }

  /** Keys and usage are indexed by account first, so naming the accounts turns a scan into look-ups. */
  async inGroups(only?: number): Promise<Pick<Account, 'id' | 'name'>[][]> {
    const found = await withRepository(this.database, Account, (accounts) =>
      accounts.find({
        select: { id: true, name: true },
        where: only ? { id: only } : {},
        order: { id: 'ASC' },
      }),
    );
    return Array.from({ length: Math.ceil(found.length / GROUP_SIZE) }, (_, index) =>
      found.slice(index * GROUP_SIZE, (index + 1) * GROUP_SIZE),
    );
  }
}
