import { loadAccounts } from './accounts.js';
import { loadActivity } from './activity.js';
import { session } from './api.js';
import { byId } from './dom.js';
import { age } from './format.js';
import { loadKeys } from './keys.js';
import { loadVendors } from './vendors.js';

/** Longer than a request may take, so that one refresh ends before the next. */
const REFRESH_MS = 15_000;

let updatedAt;
let failed = false;

function showAge() {
  const elapsed = updatedAt && Date.now() - updatedAt;
  const stale = failed || elapsed > 2 * REFRESH_MS;
  const label = byId('age');
  label.classList.toggle('stale', stale);
  if (!updatedAt) label.textContent = failed ? 'Cannot update' : 'Loading';
  else label.textContent = `${stale ? 'Not updating. Last updated' : 'Updated'} ${age(elapsed)}`;
}

export async function refresh(onRequest = false) {
  // A search can fail for its own input, so it reports in its card and leaves the page's age alone.
  loadKeys(onRequest);
  const loaded = await Promise.all([loadActivity(), loadVendors(), loadAccounts()]);
  if (loaded.includes(false)) failed = true;
  else if (loaded.every(Boolean)) [failed, updatedAt] = [false, Date.now()];
  showAge();
}

function refreshIfWatched() {
  if (session.token() !== null && !document.hidden) void refresh();
}

session.addEventListener('change', () => {
  [failed, updatedAt] = [false, undefined];
  showAge();
});
document.addEventListener('visibilitychange', refreshIfWatched);
setInterval(refreshIfWatched, REFRESH_MS);
setInterval(showAge, 1000);
