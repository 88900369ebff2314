import { Injectable } from '@nestjs/common';
import { cleanName, isId } from '../../accounts/account-name.js';
import { formatMoney } from '../../billing/money.js';
import { Database } from '../../../shared/mysql/database.js';
import { sql } from '../../../shared/mysql/sql.js';

/** Keeps a statement about many accounts far inside its deadline, however many there are. */
const GROUP_SIZE = 200;

interface Row {
  id: number;
  name: string;
  suspended: number;
  available: string;
  held: string;
}

@Injectable()
export class AccountList {
  constructor(private readonly database: Database) {}

  /** `filter` is an id, or part of a name in any case and with or without accents. */
  async page(filter: string, after: number, limit: number) {
    const name = cleanName(filter);
    const id = isId(name) ? Number(name) : 0;
    const pattern = `%${name.replace(/[%_!]/g, '!$&')}%`;
    const rows = await this.database.rows<Row>(sql`
      SELECT id, name, suspended, balance-held available, held FROM accounts
      WHERE id>${after} AND (id=${id} OR name LIKE CONVERT(${pattern} USING utf8mb4) COLLATE utf8mb4_general_ci ESCAPE '!')
      ORDER BY id LIMIT ${limit}`);
    return rows.map((row) => ({
      ...row,
      suspended: row.suspended === 1,
      available: formatMoney(BigInt(row.available)),
      held: formatMoney(BigInt(row.held)),
    }));
  }

  /** Keys and usage are indexed by account first, so naming the accounts turns a scan into look-ups. */
  async inGroups(only?: number): Promise<{ id: number; name: string }[][]> {
    const accounts = await this.database.rows<{ id: number; name: string }>(
      sql`SELECT id, name FROM accounts WHERE ${only ? sql`id=${only}` : true} ORDER BY id`,
    );
    return Array.from({ length: Math.ceil(accounts.length / GROUP_SIZE) }, (_, index) =>
      accounts.slice(index * GROUP_SIZE, (index + 1) * GROUP_SIZE),
    );
  }
}
