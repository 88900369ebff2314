import { setCurrency } from './format.js';

const STORED_TOKEN = 'onceover-operator-token';
const TIMEOUT_S = 10;

/** Other decodings of a token from the address, to try if the one in use is refused. */
let otherDecodings = [];

/** The token lasts as long as the tab. `change` says that it was set or dropped, and why. */
export const session = Object.assign(new EventTarget(), {
  token: () => sessionStorage.getItem(STORED_TOKEN),
  start(token, ...others) {
    otherDecodings = others;
    // Anything else is no token of ours, and `fetch` would refuse to send it.
    if (!/^[!-~]+$/.test(token)) return session.refuse();
    sessionStorage.setItem(STORED_TOKEN, token);
    session.dispatchEvent(new CustomEvent('change'));
  },
  end(reason) {
    otherDecodings = [];
    sessionStorage.removeItem(STORED_TOKEN);
    session.dispatchEvent(new CustomEvent('change', { detail: reason }));
  },
  refuse() {
    if (otherDecodings.length > 0) session.start(...otherDecodings);
    else session.end('That is not the operator token.');
  },
});

async function request({ path, query, body }) {
  try {
    const response = await fetch(`/console/api/${path}?${new URLSearchParams(query)}`, {
      signal: AbortSignal.timeout(TIMEOUT_S * 1000),
      headers: {
        authorization: `Bearer ${session.token()}`,
        ...(body && { 'content-type': 'application/json' }),
      },
      ...(body && { method: 'POST', body: JSON.stringify(body) }),
    });
    return { status: response.status, answer: await response.json() };
  } catch (error) {
    const within = error.name === 'TimeoutError' ? ` within ${TIMEOUT_S} seconds` : '';
    return { answer: { message: `The service did not answer${within}.` } };
  }
}

function describeFailure({ code, message }) {
  if (code === 'idempotency_store_unavailable') return 'The service cannot reach its database.';
  return message || 'The service answered with an error.';
}

/**
 * Gives a function that fetches what a section shows, and resolves to whether it could, or to nothing if a later
 * request took its place. So that nothing stale passes for new, `clear` empties the section after a failure, and
 * as soon as something else is asked for.
 */
export function loader(section, show, clear) {
  const problem = section.querySelector('.problem');
  let latest = 0;
  let shown;
  const forget = () => {
    shown = undefined;
    clear();
  };
  const settle = (message = '') => {
    section.ariaBusy = 'false';
    section.style.minHeight = '';
    problem.textContent = message;
  };
  session.addEventListener('change', () => {
    latest++;
    settle();
    forget();
  });
  return async (asking) => {
    const number = ++latest;
    const asked = JSON.stringify(asking);
    section.ariaBusy = 'true';
    if (shown && shown.asked !== asked) {
      // Keeps the page from jumping while the section is empty.
      section.style.minHeight = `${section.offsetHeight}px`;
      forget();
    }
    const { status, answer } = await request(asking);
    if (number !== latest) return undefined;
    if (status === 401) return session.refuse();
    settle(status === 200 ? '' : describeFailure(answer));
    if (status !== 200) {
      forget();
      return false;
    }
    // Drawing the same answer again would only drop the reader's selection.
    const answered = JSON.stringify(answer);
    if (answer.currency) setCurrency(answer.currency);
    if (answered !== shown?.answered) show(answer, asking);
    shown = { asked, answered };
    return true;
  };
}
