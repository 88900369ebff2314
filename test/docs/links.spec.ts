import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const root = fileURLToPath(new URL('../..', import.meta.url));
const read = (path: string) => readFileSync(join(root, path), 'utf8');

const docs = readdirSync(join(root, 'docs'))
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`);

const anchorsIn = (page: string) =>
  [...read(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading!
      .toLowerCase()
      .replaceAll(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

const linksIn = (page: string) =>
  [...read(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].map(([, path, anchor]) => ({
    page,
    target: path ? join(dirname(page), path) : page,
    anchor,
  }));

it('links only to files and headings that exist', () => {
  const broken = ['README.md', 'CHANGELOG.md', ...docs]
    .flatMap(linksIn)
    .filter(
      ({ target, anchor }) =>
        !existsSync(join(root, target)) || (anchor && !anchorsIn(target).includes(anchor)),
    );
  expect(broken).toEqual([]);
});

it('lists every page in the README', () => {
  expect(linksIn('README.md').map(({ target }) => target)).toEqual(expect.arrayContaining(docs));
});
