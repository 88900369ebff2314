import { loader } from './api.js';
import { badge, byId, empty, table, theirs } from './dom.js';
import { money } from './format.js';

const TYPING_PAUSE_MS = 200;

const COLUMNS = [
  ['Id', (account) => String(account.id)],
  ['Name', (account) => [theirs(account.name), ' ', account.suspended && badge('Suspended', 'bad')]],
  ['Spend', (account) => money(account.spend), 'number'],
  ['Held', (account) => money(account.held), 'number'],
  ['Available', (account) => money(account.available), 'number'],
];

const filter = byId('account-filter');

/** The id after which each page so far starts. The last is the page that is shown. */
let starts = [0];
let next;
let typing;

function show(page) {
  next = page.next;
  const nothing = filter.value
    ? 'No account matches.'
    : 'There are no accounts yet. Make one with "onceover account create".';
  byId('account-rows').replaceChildren(
    page.accounts.length > 0 ? table(COLUMNS, page.accounts) : empty(nothing),
  );
  byId('previous').disabled = starts.length === 1;
  byId('next').disabled = !next;
  byId('pager').hidden = starts.length === 1 && !next;
}

const load = loader(byId('accounts'), show, () => {
  byId('account-rows').replaceChildren();
  byId('pager').hidden = true;
});

export function loadAccounts() {
  next = undefined;
  const query = { days: byId('period').value, filter: filter.value, after: starts.at(-1) };
  return load({ path: 'accounts', query });
}

function turnTo(pages) {
  starts = pages;
  void loadAccounts();
}

byId('next').addEventListener('click', () => next && turnTo([...starts, next]));
byId('previous').addEventListener('click', () => starts.length > 1 && turnTo(starts.slice(0, -1)));
filter.addEventListener('input', () => {
  clearTimeout(typing);
  typing = setTimeout(() => turnTo([0]), TYPING_PAUSE_MS);
});
