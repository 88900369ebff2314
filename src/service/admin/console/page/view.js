import { byId } from './dom.js';

const DEFAULTS = { days: '30', sort: 'spend', filter: '', page: '1' };
const CONTROLS = { days: byId('period'), sort: byId('account-sort'), filter: byId('account-filter') };

/** What is on show. It is kept in the address, unlike a search, whose key may name a person. */
export const view = { ...DEFAULTS };

export function setView(changes) {
  Object.assign(view, changes);
  for (const [name, control] of Object.entries(CONTROLS)) if (name in changes) control.value = view[name];
  const query = String(
    new URLSearchParams(Object.entries(view).filter(([name, value]) => value !== DEFAULTS[name])),
  );
  history.replaceState(null, '', location.pathname + (query && `?${query}`));
}

export const resetView = () => setView(DEFAULTS);

function isAllowed(name, value) {
  if (name === 'page') return /^[1-9]\d{0,5}$/.test(value);
  return name === 'filter' || [...CONTROLS[name].options].some((option) => option.value === value);
}

/** Also rewrites the address to hold only the view, which removes a token from it. */
export function takeViewFromAddress() {
  const given = [...new URLSearchParams(location.search)].filter(
    ([name, value]) => Object.hasOwn(DEFAULTS, name) && isAllowed(name, value),
  );
  setView({ ...DEFAULTS, ...Object.fromEntries(given) });
}
