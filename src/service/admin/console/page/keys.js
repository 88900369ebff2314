import { loader, session } from './api.js';
import { byId, el, empty, userText } from './dom.js';
import { story } from './story.js';

function noMatch({ account, complete }, { key }) {
  const where = account ? [userText(account.name), ` (account ${account.id}) has no`] : 'No account has the';
  return empty(
    where,
    ' key or verification id ',
    el('code', userText(key)),
    complete ? '.' : ' in what was searched.',
    account && ' Other accounts were not searched.',
    ' Case counts, and a call that was refused leaves no record.',
  );
}

function show(found, { body }) {
  const { matches, more, complete } = found;
  const notes = [
    matches.length === 0 && noMatch(found, body),
    more && empty('More accounts have this key. Name an account to see one of them.'),
    !complete &&
      el(
        'p.problem',
        'The search ran out of time, so older uses may be missing. "onceover explain" has no limit.',
      ),
  ];
  byId('matches').replaceChildren(...matches.map(story), ...notes.filter(Boolean));
}

const load = loader(byId('keys'), show, () => byId('matches').replaceChildren());

/** The search on show. It reads the ledger, so only the Refresh button repeats it. */
let search;

export const loadKeys = () => search && load({ path: 'keys', body: search });

session.addEventListener('change', () => {
  search = undefined;
  byId('key-search').reset();
});
byId('key-search').addEventListener('submit', (event) => {
  event.preventDefault();
  search = { key: byId('key').value, account: byId('key-account').value.trim() || undefined };
  void loadKeys();
});
