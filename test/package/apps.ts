import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { cp, mkdir, mkdtemp, readFile, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { build } from 'esbuild';

const checkout = fileURLToPath(new URL('../..', import.meta.url));

export interface Stack {
  type: 'module' | 'commonjs';
  nest: string;
  typeorm: string;
  typescript: string;
}

/** Runs a program as from a user's shell, free of the settings that npm gave this test run. */
export async function run(cwd: string, [program, ...args]: string[], env = {}): Promise<string> {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^npm_(package|lifecycle|config_local)/.test(name),
  );
  try {
    const options = {
      cwd,
      env: { ...Object.fromEntries(inherited), ...env },
      maxBuffer: 2 ** 26,
      timeout: 240_000,
    };
    const { stdout, stderr } = await promisify(execFile)(program!, args, options);
    return stdout + stderr;
  } catch (error) {
    const { message, stdout } = error as { message: string; stdout: string };
    throw new Error(`${message}\n${stdout}`, { cause: error });
  }
}

export function npmInstall(cwd: string, ...packages: string[]): Promise<string> {
  return run(cwd, ['npm', 'install', '--no-audit', '--no-fund', '--prefer-offline', ...packages]);
}

export async function readJson(...path: string[]) {
  return JSON.parse(await readFile(join(...path), 'utf8'));
}

/** A git repository holding the working tree as it is now, so that nothing is built in the checkout. */
export async function copyCheckout(folder: string): Promise<void> {
  const listed = await run(checkout, ['git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard']);
  for (const file of listed.split('\0')) {
    if (file && existsSync(join(checkout, file))) await cp(join(checkout, file), join(folder, file));
  }
  const git = [
    'git',
    '-c',
    'user.name=test',
    '-c',
    'user.email=test@example.com',
    '-c',
    'commit.gpgsign=false',
  ];
  for (const args of [['init'], ['add', '.'], ['commit', '-m', 'Copy']]) await run(folder, [...git, ...args]);
  await symlink(join(checkout, 'node_modules'), join(folder, 'node_modules'));
}

/** Returns the path of the tarball. */
export async function pack(copy: string): Promise<string> {
  await run(copy, ['npm', 'pack']);
  const { name, version } = await readJson(copy, 'package.json');
  return join(copy, `${name}-${version}.tgz`);
}

/** Writes a small Nest app into `folder`, keeping what is installed there, and installs its dependencies. */
export async function createApp(folder: string, { type, nest, typeorm, typescript }: Stack): Promise<void> {
  await mkdir(folder, { recursive: true });
  await cp(join(checkout, 'test/package/app'), folder, { recursive: true });
  const esm = type === 'module';
  const present = existsSync(join(folder, 'package.json')) ? await readJson(folder, 'package.json') : {};
  const nestPackages = ['common', 'core', 'platform-express', 'testing', 'typeorm'];
  const manifest = {
    name: 'shop',
    type,
    scripts: {
      build: 'tsc',
      test: `node ${esm ? '--experimental-vm-modules' : ''} node_modules/.bin/jest --forceExit`,
    },
    dependencies: {
      ...present.dependencies,
      ...Object.fromEntries(nestPackages.map((name) => [`@nestjs/${name}`, nest])),
      mysql2: '3',
      'reflect-metadata': '0.2',
      rxjs: '7',
      typeorm,
    },
    devDependencies: { '@types/jest': '30', '@types/node': '20', jest: '30', 'ts-jest': '29', typescript },
    jest: {
      roots: ['src'],
      transform: { '\\.ts$': ['ts-jest', { useESM: esm }] },
      extensionsToTreatAsEsm: esm ? ['.ts'] : [],
      moduleNameMapper: { '^(\\./(?:app.module|storage))\\.js$': '$1' },
    },
  };
  await writeFile(join(folder, 'package.json'), JSON.stringify(manifest, null, 2));
  await npmInstall(folder);
}

/**
 * Bundles a compiled app, by default into one file, in a folder with no node_modules. As Nest's users must, it leaves out
 * what Nest can load and the app lacks. It excuses nothing that onceover loads.
 */
export async function bundleApp(app: string, entry: string, { type }: Stack, options = {}): Promise<string> {
  const outdir = await mkdtemp(join(app, '../bundle-'));
  const extension = type === 'module' ? '.mjs' : '.cjs';
  const leaveOutMissing = ({ path, importer }) => {
    const [name] = /^(@[^/]+\/)?[^/]+/.exec(path)!;
    const excused =
      importer.includes('/node_modules/@nestjs/') && !existsSync(join(app, 'node_modules', name));
    return excused ? { external: true } : undefined;
  };
  await build({
    entryPoints: { app: join(app, entry) },
    outdir,
    outExtension: { '.js': extension },
    bundle: true,
    platform: 'node',
    logLevel: 'error',
    plugins: [{ name: 'nest', setup: (bundler) => bundler.onResolve({ filter: /^[@\w]/ }, leaveOutMissing) }],
    ...(type === 'module' && {
      format: 'esm',
      // TypeORM 0.3 reads it as it loads.
      define: { __dirname: '"."' },
      banner: { js: `const require = process.getBuiltinModule('module').createRequire(import.meta.url);` },
    }),
    ...options,
  });
  return join(outdir, `app${extension}`);
}
