import { loader, session } from './api.js';
import { badge, byId, el, empty, table, theirs } from './dom.js';
import { counted, instant, money } from './format.js';

const STATES = {
  completed: ['Completed', 'good'],
  running: ['Running', 'warn'],
  resumable: ['Waiting for a retry', 'warn'],
  unknown: ['Outcome unknown', 'bad'],
};

const KINDS = { charge: 'Charge', refund: 'Refund' };

const ENTRY_COLUMNS = [
  ['Ledger entry', (entry) => `${KINDS[entry.kind]} #${entry.number}`],
  ['Product', (entry) => [entry.product, ' ', entry.cached && badge('Cached')]],
  ['Amount', (entry) => money(entry.amount), 'number'],
];

function ending({ state, attempts, response }) {
  if (state !== 'completed') return `Attempt ${attempts} stopped without an answer`;
  const stored = response ? `Stored a ${response.status} response` : 'Stored a response';
  return attempts > 1 ? `${stored} on attempt ${attempts}` : stored;
}

function timeline(match) {
  const event = (text, at, item = 'li') => el(item, el('span', text), at && el('time', instant(at)));
  const refunds = match.ledger.filter((entry) => entry.kind === 'refund');
  return el(
    'ol.timeline',
    event('First received', match.created_at),
    match.saved_steps.map((step) => event(`Saved the answer for ${step}`)),
    match.ended_at ? event(ending(match), match.ended_at) : event(`Attempt ${match.attempts} is running`),
    refunds.map((entry) => event(`Refunded ${entry.product}`, entry.created_at)),
    event('Expires, and can be used again', match.expires_at, 'li.ahead'),
  );
}

function storedResponse({ response, omitted, unreadable }) {
  if (unreadable) return el('p.problem', 'The stored response is damaged, or its encryption key is not set.');
  if (omitted) return el('p.note', `The response is not kept: ${omitted.replace('_', ' ')}.`);
  if (!response) return undefined;
  return el('details', el('summary', 'Stored response'), el('pre', JSON.stringify(response.body, null, 2)));
}

function story(match) {
  const { account, ledger } = match;
  return el(
    'article',
    el(
      'div.heading',
      el(
        'h3',
        theirs(account.name),
        ' ',
        el('span.note', `account ${account.id}`),
        ' ',
        badge(...STATES[match.state]),
      ),
      el(
        'span.note',
        el('code', theirs(match.key ?? '(not kept)')),
        ` · ${counted(match.attempts, 'attempt')} · `,
        el('code', match.verification_id),
      ),
    ),
    el(
      'div.story',
      timeline(match),
      ledger.length > 0 ? el('div.scrolls', table(ENTRY_COLUMNS, ledger)) : empty('Nothing was charged.'),
    ),
    storedResponse(match),
  );
}

const show = (...content) => byId('matches').replaceChildren(...content);

/** The search on show, which a refresh repeats. */
let search;
session.addEventListener('change', () => (search = undefined));

const load = loader(
  byId('keys'),
  ({ matches, more }) => {
    if (matches.length === 0) {
      return show(
        empty(
          'No account has this key. A call that was refused leaves no record, and "onceover explain" finds the charges of a key that has expired.',
        ),
      );
    }
    show(...matches.map(story));
    if (more)
      byId('matches').append(empty('More accounts have this key. Give an account id to see one of them.'));
  },
  show,
);

export const loadKeys = () => search && load({ path: 'keys', body: search });

byId('key-search').addEventListener('submit', (event) => {
  event.preventDefault();
  search = { key: byId('key').value, account: byId('key-account').valueAsNumber || undefined };
  void loadKeys();
});
