import { loader, session } from './api.js';
import { byId, el, empty, userText } from './dom.js';
import { toTheSecond } from './format.js';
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
    ' Once an erased call has expired, only its verification id finds it.',
  );
}

/** The search on show. */
let search;
let ranOutOfTime = false;

function show(found, { body }) {
  const { matches, more, complete } = found;
  ranOutOfTime = !complete;
  const notes = [
    matches.length === 0 && noMatch(found, body),
    more && empty('More accounts have this key. Name an account to see one of them.'),
    !complete &&
      el(
        'p.problem',
        `The search ran out of time at ${toTheSecond(new Date().toISOString())}, and only Refresh repeats it. "onceover explain" has no limit.`,
      ),
  ];
  byId('matches').replaceChildren(...matches.map(story), ...notes.filter(Boolean));
}

const load = loader(byId('keys'), show, () => byId('matches').replaceChildren());

/** A search that ran out of time keeps the database busy, so it is repeated only `onRequest`. */
export function loadKeys(onRequest) {
  if (search && (onRequest || !ranOutOfTime)) void load({ path: 'keys', body: search });
}

session.addEventListener('change', () => {
  search = undefined;
  byId('key-search').reset();
});
byId('key-search').addEventListener('submit', (event) => {
  event.preventDefault();
  search = { key: byId('key').value, account: byId('key-account').value.trim() || undefined };
  loadKeys(true);
});
