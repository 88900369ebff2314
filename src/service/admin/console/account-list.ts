import { cleanName, isId } from '../../accounts/account-name.js';
import { formatMoney } from '../../billing/money.js';
import type { AccountFunds } from '../low-funds.js';
import type { AccountsQueryDto } from './console.dto.js';

const PAGE_ACCOUNTS = 20;

/** Ties stay in order of id. */
export const ORDERS = {
  spend: (a, b) => Number(b.spend - a.spend),
  funds: (a, b) => Number(a.available - b.available),
  days_left: (a, b) => (a.daysLeft ?? Number.MAX_VALUE) - (b.daysLeft ?? Number.MAX_VALUE),
  id: () => 0,
} satisfies Record<string, (a: AccountFunds, b: AccountFunds) => number>;

const withoutCaseOrAccents = (text: string) =>
  text
    .normalize('NFD')
    .replace(/[\u0300-\u036f]/g, '')
    .toUpperCase();

/** A page past the end gives the last. */
export function pageOfAccounts(all: AccountFunds[], view: AccountsQueryDto) {
  const text = withoutCaseOrAccents(cleanName(view.filter));
  const rows = all
    .filter(
      ({ id, name }) => (isId(text) && id === Number(text)) || withoutCaseOrAccents(name).includes(text),
    )
    .sort(ORDERS[view.sort]);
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

function viewOfRow({ daysLeft, spend, held, available, ...row }: AccountFunds) {
  return {
    ...row,
    days_left: daysLeft === null ? null : Math.floor(daysLeft),
    spend: formatMoney(spend),
    held: formatMoney(held),
    available: formatMoney(available),
  };
}
