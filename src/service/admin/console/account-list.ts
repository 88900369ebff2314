import { Injectable } from '@nestjs/common';
import { Database } from '../../../shared/mysql/database.js';
import { sql } from '../../../shared/mysql/sql.js';
import { cleanName, isId } from '../../accounts/account-name.js';
import { formatMoney } from '../../billing/money.js';
import { Catalog } from '../../catalog/index.js';
import { fundsOfAccounts, type AccountFunds } from '../low-funds.js';
import type { AccountsQueryDto } from './console.dto.js';

const PAGE_ACCOUNTS = 20;

const daysLeft = (row: AccountFunds) => (row.suspended ? null : row.daysLeft) ?? Number.MAX_VALUE;

/** Ties stay in order of id. */
export const ORDERS = {
  spend: (a: AccountFunds, b: AccountFunds) => Number(b.spend - a.spend),
  funds: (a: AccountFunds, b: AccountFunds) => Number(a.available - b.available),
  days_left: (a: AccountFunds, b: AccountFunds) => daysLeft(a) - daysLeft(b),
  id: () => 0,
};

@Injectable()
export class AccountList {
  constructor(
    private readonly database: Database,
    private readonly catalog: Catalog,
  ) {}

  /** A page past the end gives the last. */
  async page(view: AccountsQueryDto) {
    const all = await fundsOfAccounts(this.database, this.catalog, Number(view.days));
    const rows = (await this.matching(cleanName(view.filter), all)).toSorted(ORDERS[view.sort]);
    const pages = Math.max(1, Math.ceil(rows.length / PAGE_ACCOUNTS));
    const page = Math.min(Number(view.page), pages);
    return {
      accounts: rows.slice((page - 1) * PAGE_ACCOUNTS, page * PAGE_ACCOUNTS).map(viewOfRow),
      page,
      pages,
      total: all.length,
      low: all.filter(({ low }) => low).length,
    };
  }

  private async matching(text: string, accounts: AccountFunds[]): Promise<AccountFunds[]> {
    if (text === '') return accounts;
    const pattern = `%${text.replace(/[%_!]/g, '!$&')}%`;
    const found = await this.database.rows<{ id: number }>(sql`
      SELECT id FROM accounts WHERE id=${isId(text) ? Number(text) : null}
        OR name LIKE CONVERT(${pattern} USING utf8mb4) COLLATE utf8mb4_general_ci ESCAPE '!'`);
    const ids = new Set(found.map(({ id }) => id));
    return accounts.filter(({ id }) => ids.has(id));
  }
}

function viewOfRow({ id, name, suspended, low, ...row }: AccountFunds) {
  return {
    id,
    name,
    suspended,
    low,
    days_left: row.daysLeft === null || suspended ? null : Math.floor(row.daysLeft),
    spend: formatMoney(row.spend),
    held: formatMoney(row.held),
    available: formatMoney(row.available),
  };
}
