import { Injectable } from '@nestjs/common';
import { Raw } from 'typeorm';
import { Database } from '../../../shared/mysql/database.js';
import { cleanName, isId } from '../../accounts/account-name.js';
import { Account } from '../../accounts/account.entity.js';
import { formatMoney, type Micros } from '../../billing/money.js';
import { Catalog } from '../../catalog/index.js';
import { withRepository } from '../../platform/repository.js';
import { fundsOfAccounts, type AccountFunds } from '../low-funds.js';
import { Activity } from './activity.js';

const PAGE_ACCOUNTS = 20;

type Row = AccountFunds & { spend: Micros };

const daysLeft = (row: Row) => (row.suspended ? null : row.daysLeft) ?? Number.MAX_VALUE;

/** Ties stay in order of id. */
export const ORDERS = {
  spend: (a: Row, b: Row) => Number(b.spend - a.spend),
  funds: (a: Row, b: Row) => Number(a.available - b.available),
  days_left: (a: Row, b: Row) => daysLeft(a) - daysLeft(b),
  id: () => 0,
};

export interface AccountsView {
  days: number;
  sort: keyof typeof ORDERS;
  /** An id, or part of a name in any case and with or without accents. */
  filter: string;
  /** From 1. One past the end gives the last. */
  page: number;
}

@Injectable()
export class AccountList {
  constructor(
    private readonly database: Database,
    private readonly activity: Activity,
    private readonly catalog: Catalog,
  ) {}

  async page(view: AccountsView) {
    const [all, spend, matches] = await Promise.all([
      fundsOfAccounts(this.database, this.catalog),
      this.activity.spendByAccount(view.days),
      this.matcher(cleanName(view.filter)),
    ]);
    const rows = all
      .filter(({ id }) => matches(id))
      .map((account) => ({ ...account, spend: spend.get(account.id) ?? 0n }))
      .sort(ORDERS[view.sort]);
    const pages = Math.max(1, Math.ceil(rows.length / PAGE_ACCOUNTS));
    const page = Math.min(view.page, pages);
    return {
      accounts: rows.slice((page - 1) * PAGE_ACCOUNTS, page * PAGE_ACCOUNTS).map(viewOfRow),
      page,
      pages,
      total: all.length,
      low: all.filter(({ low }) => low).length,
    };
  }

  private async matcher(text: string): Promise<(id: number) => boolean> {
    if (text === '') return () => true;
    // In hexadecimal, so that no SQL mode can change how it is read.
    const pattern = Buffer.from(`%${text.replace(/[%_!]/g, '!$&')}%`);
    const name = Raw(
      (column) => `${column} LIKE CONVERT(:pattern USING utf8mb4) COLLATE utf8mb4_general_ci ESCAPE '!'`,
      { pattern },
    );
    const named = await withRepository(this.database, Account, (accounts) =>
      accounts.find({ select: { id: true }, where: { name } }),
    );
    const ids = new Set(named.map(({ id }) => id));
    if (isId(text)) ids.add(Number(text));
    return (id) => ids.has(id);
  }
}

function viewOfRow({ id, name, suspended, low, ...row }: Row) {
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
