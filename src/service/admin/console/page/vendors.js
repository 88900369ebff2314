import { loader } from './api.js';
import { badge, byId, el, empty, table } from './dom.js';
import { count, toTheSecond } from './format.js';

function state({ breaker, failing, counts }) {
  if (failing || breaker !== 'closed') return badge('Failing', 'bad');
  return Object.values(counts).some(Boolean) ? badge('In use', 'good') : badge('Not used yet');
}

function trouble({ breaker, troubledCountries: countries, lastError }) {
  if (!lastError) return undefined;
  const where = countries.length > 0 ? ` for ${countries.join(', ')}` : '';
  const pause = { open: `Paused${where}. `, half_open: `On trial${where}. ` }[breaker];
  const { reason, httpStatus, at } = lastError;
  const error = httpStatus ? `HTTP ${httpStatus}` : reason.replaceAll('_', ' ');
  return el('p.note', pause, `Last error: ${error}, at `, el('time', toTheSecond(at)));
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
  ['Failed', ({ counts }) => count(counts.failed + counts.unsent), 'number'],
  ['Refused', ({ route, refused }) => (route === 0 ? count(refused) : '–'), 'number'],
];

const show = (...content) => byId('routes').replaceChildren(...content);

const load = loader(
  byId('vendors'),
  ({ routes }) =>
    show(routes.length > 0 ? table(COLUMNS, routes, trouble) : empty('The catalogue has no products.')),
  show,
);

export const loadVendors = () => load({ path: 'vendors' });
