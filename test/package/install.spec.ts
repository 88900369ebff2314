import { cp, mkdir, mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { deriveKey } from '../../src/client/index.js';
import { send } from '../support/http.js';
import { createDatabase, type TestDatabase } from '../support/mysql.js';
import { freePort } from '../support/ports.js';
import { startProgram } from '../support/program.js';
import { bundleApp, copyCheckout, createApp, npmInstall, pack, readJson, run, type Stack } from './apps.js';
import { expectDevToServe, runProbed } from './service.js';

const INSTALL_MS = 600_000;
const DEV_MS = 120_000;
const NEST_12: Stack = { type: 'module', nest: '12', typeorm: '1', typescript: '6.0' };
const NEST_11: Stack = { type: 'commonjs', nest: '11', typeorm: '0.3', typescript: '5' };

let outside: string;
let tarball: string;
let database: TestDatabase;

beforeAll(async () => {
  outside = await mkdtemp(join(tmpdir(), 'onceover-package-'));
  await copyCheckout(join(outside, 'repository'));
  tarball = await pack(join(outside, 'repository'));
}, INSTALL_MS);
afterAll(() => rm(outside, { recursive: true, force: true }), INSTALL_MS);

beforeEach(async () => void (database = await createDatabase()));
afterEach(() => database.drop());

const installedIn = async (app: string) => Object.keys((await readJson(app, 'package-lock.json')).packages);
const appEnv = () => ({ MYSQL_SOCKET: database.options.socketPath, MYSQL_DATABASE: database.name });

async function expectAppToReplay(...nodeArgs: string[]) {
  const server = startProgram([process.execPath, ...nodeArgs], { env: { ...process.env, ...appEnv() } });
  try {
    const [, url] = await server.waitFor(/Listening on (\S+)\n/);
    const refund = async (key: string) => (await send(`${url}/refunds`, { key, body: { amount: 5 } })).json;
    expect(await refund('a')).toEqual({ amount: 5, run: 1, replayed: false });
    expect(await refund('a')).toEqual({ amount: 5, run: 1, replayed: true });
    expect(await refund('b')).toEqual({ amount: 5, run: 2, replayed: false });
  } finally {
    await server.stop();
  }
}

describe.each([NEST_12, NEST_11])('the tarball in a Nest $nest $type app with TypeORM $typeorm', (stack) => {
  let app: string;
  let installOutput: string;
  let packagesBefore: string[];

  beforeAll(async () => {
    app = join(outside, `nest-${stack.nest}`);
    await createApp(app, stack);
    packagesBefore = await installedIn(app);
    installOutput = await npmInstall(app, tarball);
    await run(app, ['npm', 'run', 'build']);
  }, INSTALL_MS);

  it('adds one package, of under 25 MB', async () => {
    const added = (await installedIn(app)).filter((path) => !packagesBefore.includes(path));
    expect(added).toEqual(['node_modules/onceover']);
    expect(parseInt(await run(app, ['du', '-sk', ...added])) * 1024).toBeLessThan(25e6);
  });

  it('installs cleanly, and brings no other version of Nest or TypeORM', async () => {
    expect(installOutput).not.toContain('ERESOLVE');
    await run(app, ['npm', 'ls', '--all']);
    await run(app, ['npm', 'ci', '--dry-run']);
    const { packages } = await readJson(app, 'package-lock.json');
    const versions = Object.keys(packages)
      .filter((path) => /node_modules\/(@nestjs\/core|typeorm)$/.test(path))
      .map((path) => packages[path].version);
    expect(versions).toEqual(
      [stack.nest, stack.typeorm].map((start) => expect.stringMatching(`^${start}\\.`)),
    );
  });

  it('replays, with none of the optional peers', async () => {
    expect((await installedIn(app)).join()).not.toMatch(
      /class-transformer|@nestjs\/(graphql|microservices|swagger)/,
    );
    await expectAppToReplay(join(app, 'dist/main.js'));
  });

  it('mixes import and require, with import first', () =>
    expectAppToReplay(join(app, 'dist/mixed/main.mjs')));

  it('mixes import and require, with require first', () =>
    expectAppToReplay('--require', join(app, 'dist/mixed/refunds.cjs'), join(app, 'dist/mixed/main.mjs')));

  it('mixes import and require in a bundle', async () =>
    expectAppToReplay(await bundleApp(app, 'dist/mixed/main.mjs', { ...stack, type: 'module' })));

  it('replays from a one-file bundle', async () =>
    expectAppToReplay(await bundleApp(app, 'dist/main.js', stack)));

  it(
    "passes the app's own jest tests",
    async () => {
      expect(await run(app, ['npm', 'test'], appEnv())).toMatch(/Tests: +2 passed, 2 total/);
    },
    INSTALL_MS,
  );

  it('runs onceover dev', () => expectDevToServe(app), DEV_MS);

  it('prints its help without loading Nest', async () => {
    expect(await runProbed(app, '--help')).toMatch(/^Usage: onceover[^]*Nest: false/);
  });

  it('has nothing of the service in the library, and one file for the client', async () => {
    const dist = join(app, 'node_modules/onceover/dist');
    expect(await readdir(dist)).toEqual(['cjs', 'cli', 'esm']);
    expect(await readdir(join(dist, 'esm'))).toEqual([
      'client',
      'idempotency',
      'index.d.ts',
      'index.js',
      'shared',
    ]);

    for (const flags of [[], ['--no-experimental-require-module']]) {
      const script = `console.log(require('onceover/client').deriveKey(1), Object.keys(require.cache).length)`;
      expect(await run(app, [process.execPath, ...flags, '-e', script])).toBe(`${deriveKey(1)} 1\n`);
    }
  });

  // Last, because it installs optional peers.
  describe('with a message handler', () => {
    beforeAll(async () => {
      await npmInstall(app, `@nestjs/microservices@${stack.nest}`, 'class-transformer');
      await cp(join(app, 'later'), join(app, 'src'), { recursive: true });
      await run(app, ['npm', 'run', 'build']);
    }, INSTALL_MS);

    it.each([
      ['a one-file bundle', stack, {}],
      ["a bundle of packages' ES modules", stack, { mainFields: ['module', 'main'] }],
      // esbuild runs the files of Nest 12 itself out of order when it splits them.
      ...(stack === NEST_11
        ? [['a bundle of several files', { ...stack, type: 'module' }, { splitting: true }]]
        : []),
    ])('protects it in %s, and stores no excluded field', async (_name, target, options) => {
      const bundle = await bundleApp(app, 'dist/messages.js', target, options);
      const output = await run(outside, [process.execPath, bundle], {
        DATABASE_URL: database.url,
        PORT: await freePort(),
      });

      expect(output).toContain('[1,1,"idempotency_conflict",2]');
      const rows = await database.query('SELECT response, steps FROM onceover_keys');
      const stored = rows.flatMap((row) => Object.values(row).map(String)).join();
      expect(stored).toContain('"run"');
      expect(stored).not.toContain('card');
    });
  });
});

describe('a git URL, installed in an empty folder', () => {
  let folder: string;

  beforeAll(async () => {
    folder = join(outside, 'from-git');
    await mkdir(folder);
    await writeFile(join(folder, 'package.json'), '{}');
    await npmInstall(folder, `git+${pathToFileURL(join(outside, 'repository')).href}`);
  }, INSTALL_MS);

  it('brings no package that has an install script', async () => {
    const { packages } = await readJson(folder, 'package-lock.json');
    expect(Object.keys(packages)).toContain('node_modules/typeorm');
    expect(Object.keys(packages).filter((path) => packages[path].hasInstallScript)).toEqual([]);
    // To build, npm installs the development dependencies, one of which would report the install to its maker.
    expect((await readJson(folder, 'node_modules/onceover/package.json')).scarfSettings).toEqual({
      enabled: false,
    });
  });

  it('runs onceover dev', () => expectDevToServe(folder), DEV_MS);

  // esbuild does not keep the order of modules across files, so a part may work only after another.
  it(
    'can load each part of the command alone',
    async () => {
      const cli = join(folder, 'node_modules/onceover/dist/cli');
      const parts = (await readdir(cli)).filter((name) => /^(?!chunk-).+-\w{8}\.js$/.test(name));

      expect(parts.join()).toContain('serve-');
      for (const part of parts) expect([part, await run(cli, [process.execPath, part])]).toEqual([part, '']);
    },
    DEV_MS,
  );

  it('lists each bundled package in its SBOM, with its licence', async () => {
    const cli = join(folder, 'node_modules/onceover/dist/cli');
    const { bomFormat, components } = await readJson(cli, 'sbom.cdx.json');
    const licences = await readFile(join(cli, 'THIRD-PARTY-LICENSES.txt'), 'utf8');
    // esbuild starts each module with a comment that gives its path.
    const paths = await run(cli, ['grep', '-rhoE', '^// .*node_modules/(@[^/]+/)?[^/]+', '.']);
    const bundled = new Set(
      paths
        .trim()
        .split('\n')
        .map((path) => path.split('node_modules/').at(-1)),
    );

    expect(bomFormat).toBe('CycloneDX');
    expect(components.map(({ name }) => name)).toEqual(
      expect.arrayContaining([...bundled, 'fastify', 'swagger-ui-dist', 'uplot', '@noble/hashes']),
    );
    for (const { name, version } of components) expect(licences).toContain(`${name} ${version} (`);
  });

  it(
    'protects a route once the folder becomes a Nest app',
    async () => {
      await createApp(folder, NEST_12);
      await run(folder, ['npm', 'run', 'build']);
      await expectAppToReplay(join(folder, 'dist/main.js'));
    },
    INSTALL_MS,
  );
});
