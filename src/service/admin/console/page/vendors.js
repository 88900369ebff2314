import { loader } from './api.js';
import { badge, byId, el, empty, table } from './dom.js';
import { count } from './format.js';

function state({ breaker, troubledCountries: countries, counts }) {
  const where = countries.length > 0 ? ` for ${countries.join(', ')}` : '';
  if (breaker === 'open') return badge(`Paused${where}`, 'bad');
  if (breaker === 'half_open') return badge(`On trial${where}`, 'warn');
  return Object.values(counts).some(Boolean) ? badge('In use', 'good') : badge('Not used yet');
}

const COLUMNS = [
  [
    'Route',
    ({ product, vendor, route }) => [
      product,
      ' ',
      el('span.note', vendor !== product && vendor, route > 0 && ' (fallback)'),
    ],
  ],
  ['State', state],
  ['Settled', ({ counts }) => count(counts.settled), 'number'],
  ['Unknown', ({ counts }) => count(counts.unknown), 'number'],
  ['Failed', ({ counts }) => count(counts.failed), 'number'],
  ['Not taken', ({ counts }) => count(counts.unsent), 'number'],
];

const show = (...content) => byId('routes').replaceChildren(...content);

const load = loader(
  byId('vendors'),
  ({ routes }) => show(routes.length > 0 ? table(COLUMNS, routes) : empty('The catalogue has no products.')),
  show,
);

export const loadVendors = () => load({ path: 'vendors' });
