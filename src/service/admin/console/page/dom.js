export const byId = (id) => document.getElementById(id);

/** `el('p.note', 'text', child)`. Strings become text nodes, so nothing shown is ever read as markup. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.flat().filter(Boolean));
  return element;
}

/** Someone else's text, kept from changing the direction of what follows it. */
export const theirs = (text) => el('bdi', text);

export const badge = (text, tone) => el(tone ? `span.badge.${tone}` : 'span.badge', text);

export const empty = (text) => el('p.empty', text);

/** Each column is `[heading, cellOf, 'number'?]`. */
export function table(columns, rows) {
  const cell = (tag, kind, content) => el(kind ? `${tag}.${kind}` : tag, content);
  const head = columns.map(([heading, , kind]) => cell('th', kind, heading));
  const body = rows.map((row) =>
    el(
      'tr',
      columns.map(([, cellOf, kind]) => cell('td', kind, cellOf(row))),
    ),
  );
  return el('table.rows', el('thead', el('tr', head)), el('tbody', body));
}
