const STORED_TOKEN = 'onceover-operator-token';

/** The token lasts as long as the tab. `change` says that it was set or dropped, and why. */
export const session = Object.assign(new EventTarget(), {
  token: () => sessionStorage.getItem(STORED_TOKEN),
  start(token) {
    // Anything else is no token of ours, and `fetch` would refuse to send it.
    if (!/^[!-~]+$/.test(token)) return session.refuse();
    sessionStorage.setItem(STORED_TOKEN, token);
    session.dispatchEvent(new CustomEvent('change'));
  },
  end(reason) {
    sessionStorage.removeItem(STORED_TOKEN);
    session.dispatchEvent(new CustomEvent('change', { detail: reason }));
  },
  refuse: () => session.end('That is not the operator token.'),
});

async function request({ path, query, body }) {
  const response = await fetch(`/console/api/${path}?${new URLSearchParams(query)}`, {
    headers: {
      authorization: `Bearer ${session.token()}`,
      ...(body && { 'content-type': 'application/json' }),
    },
    ...(body && { method: 'POST', body: JSON.stringify(body) }),
  });
  return { status: response.status, answer: await response.json() };
}

/**
 * Gives a function that fetches what a section shows. Only the latest request counts, and a failure
 * is reported in the section, whose other content `clear` removes so that nothing stale passes for new.
 */
export function loader(section, show, clear) {
  const problem = section.querySelector('.problem');
  let latest = 0;
  const settle = (message = '') => {
    section.ariaBusy = 'false';
    problem.textContent = message;
  };
  session.addEventListener('change', () => {
    latest++;
    settle();
    clear();
  });
  return async (asking) => {
    const turn = ++latest;
    section.ariaBusy = 'true';
    const { status, answer } = await request(asking).catch(() => ({
      answer: { message: 'The service did not answer.' },
    }));
    if (turn !== latest) return;
    if (status === 401) return session.refuse();
    settle(status === 200 ? '' : answer.message);
    if (status === 200) show(answer);
    else clear();
  };
}
