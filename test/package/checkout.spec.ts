// Nest's own command line and the build, in a copy of the checkout.
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { send } from '../support/http.js';
import { createDatabase } from '../support/mysql.js';
import { startProgram } from '../support/program.js';
import { copyCheckout, run } from './apps.js';
import { expectPagesToLoad } from './service.js';

const BUILD_MS = 300_000;
const NEST = 'node_modules/.bin/nest';

let copy;
let database;

beforeAll(async () => {
  copy = await mkdtemp(join(tmpdir(), 'onceover-checkout-'));
  database = await createDatabase();
  await copyCheckout(copy);
  await writeFile(
    join(copy, '.env'),
    `DATABASE_URL=${database.url}\nPORT=0\nOPERATOR_TOKEN=${'t'.repeat(32)}\n`,
  );
}, BUILD_MS);
afterAll(() => Promise.all([database.drop(), rm(copy, { recursive: true, force: true })]));

async function edit(path, change) {
  await writeFile(join(copy, path), change(await readFile(join(copy, path), 'utf8')));
}

async function whileServing(command, use) {
  const { ONCEOVER_ENV_FILE: _none, ...env } = process.env;
  const server = startProgram(command, { cwd: copy, env, detached: true });
  try {
    const [, url] = await server.waitFor(/Listening on (http:\/\/[\d.:]+)/);
    await use(url, server);
  } finally {
    await server.stop('SIGINT');
  }
}

test(
  'nest start serves on the settings in .env',
  () => whileServing([NEST, 'start'], expectPagesToLoad),
  BUILD_MS,
);

test(
  'nest build makes a dist/main.js that serves, and leaves the published builds as they are',
  async () => {
    const checksums = () =>
      run(copy, ['sh', '-c', 'find dist/cjs dist/cli dist/esm -type f | sort | xargs cksum']);
    await rm(join(copy, 'dist'), { recursive: true, force: true });
    await run(copy, ['npm', 'run', 'build']);
    const published = await checksums();
    await run(copy, [NEST, 'build']);

    expect(published).toContain('dist/cli/onceover.js');
    expect(await checksums()).toBe(published);
    await whileServing([process.execPath, 'dist/main'], expectPagesToLoad);
  },
  BUILD_MS,
);

test(
  'nest g adds a module to the app, and nest start --watch serves each change to it',
  async () => {
    for (const schematic of ['module', 'service', 'controller'])
      await run(copy, [NEST, 'g', schematic, 'service/hello']);

    await whileServing([NEST, 'start', '--watch'], async (url, server) => {
      expect((await send(`${url}/hello`, { method: 'GET' })).status).toBe(404);
      await edit('src/service/hello/hello.controller.ts', (code) =>
        code
          .replace('{ Controller }', '{ Controller, Get }')
          .replace('{}', '{ @Get() hello() { return "Hello"; } }'),
      );
      const [, restarted] = await server.waitFor(/Listening on[^]*Listening on (http:\/\/[\d.:]+)/);
      expect((await send(`${restarted}/hello`, { method: 'GET' })).text).toBe('Hello');
    });
  },
  BUILD_MS,
);

test.each([
  [
    'a package that is not installed',
    `try { await import('not-installed'); } catch {}`,
    'loads not-installed',
  ],
  ['a name that it cannot see', `createRequire(import.meta.url)(process.argv[2]);`, 'hides what it loads'],
])("the command's bundle fails on %s", async (_case, code, message) => {
  await writeFile(join(copy, 'src/cli/main.ts'), `import { createRequire } from 'node:module';\n${code}`);
  const script = `await (await import('./scripts/bundle-command.js')).bundleCommand('dist/cli')`;

  await expect(run(copy, [process.execPath, '--input-type=module', '-e', script])).rejects.toThrow(message);
});
