import { badge, el, moneyColumn, table, userText } from './dom.js';
import { counted, instant, money } from './format.js';

const STATES = {
  completed: ['Completed', 'good'],
  running: ['Running', 'warn'],
  resumable: ['Waiting for a retry', 'warn'],
  recovered: ['Recovered', 'warn'],
  abandoned: ['Abandoned', 'bad'],
  unknown: ['Outcome unknown', 'bad'],
  erased: ['Erased'],
  expired: ['Expired'],
};

const KINDS = { charge: 'Charge', refund: 'Refund' };

const columnsFor = (entries) => [
  ['Ledger entry', (entry) => `${KINDS[entry.kind]} #${entry.number}`],
  ['Product', (entry) => [entry.product, ' ', entry.cached && badge('Cached')]],
  moneyColumn('Amount', entries, 'amount'),
];

const event = (text, at, item = 'li') => ({
  at,
  item: el(item, el('span', text), at && el('time', instant(at))),
});

function ending(state, { attempts, response, ended_at: at }) {
  if (!at) return event(`Attempt ${attempts} is running`);
  if (state !== 'completed' && state !== 'erased')
    return event(`Attempt ${attempts} stopped without an answer`, at);
  const stored = response ? `Stored a ${response.status} response` : 'Stored a response';
  return event(attempts > 1 ? `${stored} on attempt ${attempts}` : stored, at);
}

/** `record` is absent for a use that has expired, of which only the ledger knows. */
function timeline(use, entries, record, replays) {
  const later = entries
    .filter(({ kind }) => kind === 'refund')
    .map((entry) => event(`Refunded ${entry.product}`, entry.created_at));
  if (replays) later.push(event('Last replayed', replays.last_at));
  later.sort((a, b) => a.at.localeCompare(b.at));
  const events = record
    ? [
        event('First received', record.created_at),
        ...record.saved_steps.map((step) => event(`Saved the answer for ${step}`)),
        ending(use.state, record),
        ...later,
        event('Expires, and can be used again', record.expires_at, 'li.ahead'),
      ]
    : [event('Charged', use.at), ...later, event('Expired')];
  return el(
    'ol.timeline',
    events.map(({ item }) => item),
  );
}

function storedResponse({ response, omitted, unreadable }) {
  if (unreadable) return el('p.problem', 'The stored response is damaged, or its encryption key is not set.');
  if (omitted) return el('p.note', `The response is not kept: ${omitted.replace('_', ' ')}.`);
  if (!response) return undefined;
  return el('details', el('summary', 'Stored response'), el('pre', JSON.stringify(response.body, null, 2)));
}

function useOf(match, use, index) {
  const id = use.verification_id;
  const record = match.record?.verification_id === id ? match.record : undefined;
  const replays = record && match.replays;
  const entries = match.entries.filter((entry) => entry.verification_id === id);
  const facts = [
    match.uses.length > 1 && `Use ${index + 1} of ${match.uses.length}`,
    record && counted(record.attempts, 'attempt'),
    record ? counted(replays?.count ?? 0, 'replay') : 'Its replay count is no longer kept',
  ];
  const vendors = Object.entries(use.vendors).map(([product, vendor]) => `${vendor} for ${product}`);
  return el(
    'div.use',
    el(
      'p.note',
      facts.map((fact) => fact && `${fact} · `),
      el('code', id),
    ),
    el(
      'div.story',
      timeline(use, entries, record, replays),
      entries.length > 0
        ? el('div.scrolls', table(columnsFor(entries), entries))
        : el('p.empty', 'Nothing was charged.'),
    ),
    vendors.length > 0 && el('p.note', `Vendors: ${vendors.join(', ')}`),
    record && storedResponse(record),
  );
}

/** All that `onceover explain` says of one key of one account. */
export function story(match) {
  const account = [userText(match.account_name), ' ', el('span.note', `account ${match.account}`)];
  return el(
    'article',
    el(
      'div.heading',
      el(
        'div',
        el('h3', account, ' ', badge(...STATES[match.state])),
        el('p.note', el('code', userText(match.key ?? '(not kept)')), `: ${match.meaning}`),
      ),
      el('p.net', 'Net charged ', el('strong', money(match.net_charged))),
    ),
    match.uses.map((use, index) => useOf(match, use, index)),
  );
}
