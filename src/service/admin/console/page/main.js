import { session } from './api.js';
import { byId } from './dom.js';
import { refresh } from './refresh.js';
import { resetView, setView, takeViewFromAddress } from './view.js';

/** The characters that a browser escapes by itself in a fragment. */
const BROWSER_ESCAPES = /%(22|3C|3E|60)/g;
const ASCII_ESCAPES = /%[2-7][\dA-F]/gi;

function showSession(refusal) {
  const signedIn = session.token() !== null;
  byId('sign-in').hidden = signedIn;
  byId('controls').hidden = byId('age').hidden = byId('console').hidden = !signedIn;
  byId('refusal').textContent = refusal ?? '';
  byId('token').value = '';
  if (signedIn) void refresh();
  else byId('token').focus();
}

/** A token may hold any character, so it is all that follows `#token=`, whether or not the link's writer escaped it. */
function readAddress() {
  const written = /^#token=(.*)/.exec(location.hash)?.[1];
  takeViewFromAddress();
  if (written === undefined) return false;
  const decodings = [ASCII_ESCAPES, BROWSER_ESCAPES].map((escapes) =>
    written.replace(escapes, (escape) => decodeURIComponent(escape)),
  );
  session.start(...new Set([...decodings, written]));
  return true;
}

session.addEventListener('change', ({ detail }) => showSession(detail));
addEventListener('hashchange', readAddress);
byId('sign-in').addEventListener('submit', (event) => {
  event.preventDefault();
  session.start(byId('token').value.trim());
});
byId('sign-out').addEventListener('click', () => {
  resetView();
  session.end();
});
byId('refresh').addEventListener('click', () => void refresh(true));
byId('period').addEventListener('change', ({ target }) => {
  setView({ days: target.value, page: '1' });
  void refresh();
});

if (!readAddress()) showSession();
