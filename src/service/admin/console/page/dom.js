import { alignedMoney } from './format.js';

export const byId = (id) => document.getElementById(id);

/** `el('p.note', 'text', child)`. Strings become text nodes, so nothing shown is ever read as markup. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.flat().filter(Boolean));
  return element;
}

/** Isolates text from users, so that right-to-left characters cannot reorder what follows. */
export const userText = (text) => el('bdi', text);

export const badge = (text, tone) => el(tone ? `span.badge.${tone}` : 'span.badge', text);

export const empty = (...content) => el('p.empty', ...content);

export const apiPageLink = () => Object.assign(el('a', 'the API page'), { href: '/docs' });

export function moneyColumn(heading, rows, field) {
  const format = alignedMoney(rows.map((row) => row[field]));
  return [heading, (row) => format(row[field]), 'number'];
}

/** Each column is `[heading, cellOf, class?]`. `remarkOn` may give a line to go under a row. */
export function table(columns, rows, remarkOn) {
  const cell = (tag, [heading, , kind], content) => {
    const element = el(kind ? `${tag}.${kind}` : tag, content);
    // A narrow screen has no row of headings, and shows this in each cell.
    element.dataset.heading = heading;
    return element;
  };
  const body = rows.flatMap((row) => {
    const remark = remarkOn?.(row);
    return [
      el(
        'tr',
        columns.map((column) => cell('td', column, column[1](row))),
      ),
      remark && el('tr.remark', Object.assign(el('td', remark), { colSpan: columns.length })),
    ];
  });
  const head = columns.map((column) => cell('th', column, column[0]));
  return el('table.rows', el('thead', el('tr', head)), el('tbody', body));
}
