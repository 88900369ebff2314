import { loader, session } from './api.js';
import { apiPageLink, badge, byId, el, empty, moneyColumn, table, userText } from './dom.js';
import { count, counted } from './format.js';
import { setView, view } from './view.js';

const TYPING_PAUSE_MS = 200;
const YEAR_DAYS = 365;

function daysLeft({ days_left: days, available }) {
  if (days === null) return '–';
  if (days === 0 && Number(available) > 0) return '< 1';
  return days > YEAR_DAYS ? `${YEAR_DAYS}+` : count(days);
}

const columnsFor = (accounts) => [
  ['Id', (account) => String(account.id), 'id'],
  [
    'Name',
    ({ name, suspended, low }) => [
      userText(name),
      ' ',
      suspended && badge('Suspended', 'bad'),
      low && badge('Low funds', 'warn'),
    ],
  ],
  moneyColumn('Spend', accounts, 'spend'),
  moneyColumn('Held', accounts, 'held'),
  moneyColumn('Available', accounts, 'available'),
  ['Days left', daysLeft, 'number'],
];

function nothing(total) {
  if (total > 0) return empty('No account matches.');
  const command = el('code', 'onceover account create');
  return empty(
    'There are no accounts yet. Make one with ',
    command,
    ', then try a call in ',
    apiPageLink(),
    '.',
  );
}

let shown = { page: 1, pages: 1 };
let typing;

function show({ accounts, page, pages, total, low }) {
  shown = { page, pages };
  byId('account-rows').replaceChildren(
    accounts.length > 0 ? table(columnsFor(accounts), accounts) : nothing(total),
  );
  // A shorter page would shrink the document, which scrolls it and moves the pager from under the pointer.
  const rows = byId('account-rows');
  rows.style.minHeight = pages > 1 ? `${rows.offsetHeight}px` : '';
  byId('low-accounts').replaceChildren(low > 0 ? badge(`${counted(low, 'account')} low`, 'warn') : '');
  byId('page').textContent = `Page ${count(page)} of ${count(pages)}`;
  byId('previous').disabled = page === 1;
  byId('next').disabled = page === pages;
  byId('pager').hidden = pages === 1;
}

const load = loader(byId('accounts'), show, () => {
  for (const id of ['account-rows', 'low-accounts', 'page']) byId(id).replaceChildren();
});

export const loadAccounts = () => load({ path: 'accounts', query: { ...view } });

function change(changes) {
  setView({ page: '1', ...changes });
  void loadAccounts();
}

function movePage(by) {
  shown.page = Math.min(Math.max(1, shown.page + by), shown.pages);
  change({ page: String(shown.page) });
}

byId('next').addEventListener('click', () => movePage(1));
byId('previous').addEventListener('click', () => movePage(-1));
byId('account-sort').addEventListener('change', ({ target }) => change({ sort: target.value }));
byId('account-filter').addEventListener('input', ({ target }) => {
  clearTimeout(typing);
  typing = setTimeout(() => change({ filter: target.value }), TYPING_PAUSE_MS);
});
session.addEventListener('change', () => clearTimeout(typing));
