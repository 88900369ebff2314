import { loadAccounts } from './accounts.js';
import { loadActivity } from './activity.js';
import { session } from './api.js';
import { byId } from './dom.js';
import { loadKeys } from './keys.js';
import { loadVendors } from './vendors.js';

function refresh() {
  void Promise.all([loadActivity(), loadVendors(), loadAccounts(), loadKeys()]);
}

function showSession(refusal) {
  const signedIn = session.token() !== null;
  byId('sign-in').hidden = signedIn;
  byId('controls').hidden = byId('console').hidden = !signedIn;
  byId('refusal').textContent = refusal ?? '';
  byId('token').value = '';
  if (signedIn) refresh();
  else byId('token').focus();
}

/** Browsers never send a fragment. It is removed so that the address can be shared. */
function takeTokenFromAddress() {
  const token = new URLSearchParams(location.hash.slice(1).replaceAll('+', '%2B')).get('token');
  if (token === null) return false;
  history.replaceState(null, '', location.pathname);
  session.start(token);
  return true;
}

session.addEventListener('change', ({ detail }) => showSession(detail));
addEventListener('hashchange', takeTokenFromAddress);
byId('sign-in').addEventListener('submit', (event) => {
  event.preventDefault();
  session.start(byId('token').value.trim());
});
byId('sign-out').addEventListener('click', () => session.end());
byId('refresh').addEventListener('click', refresh);
byId('period').addEventListener('change', refresh);

if (!takeTokenFromAddress()) showSession();
