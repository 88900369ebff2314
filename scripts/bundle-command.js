// Bundles the command with everything that it imports, so that the package needs no dependency.
import { transform } from '@swc/core';
import { build } from 'esbuild';
import { chmodSync, cpSync, existsSync, readFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { join, relative } from 'node:path';
import { pathToFileURL } from 'node:url';
import { filesIn, root, swcOptions } from './compile.js';

/** The other peers are bundled: the Fastify adapter needs Nest 12, whichever Nest the app has. */
const PEERS = /^(mysql2|reflect-metadata|rxjs|typeorm)(\/|$)/;

/** What Nest and the library can load on demand, and the command has no use for. */
const UNUSED = [
  '@fastify/multipart',
  '@fastify/view',
  '@nestjs/graphql',
  '@nestjs/microservices',
  '@nestjs/platform-express',
  '@nestjs/platform-node',
  '@nestjs/websockets',
  'class-transformer/esm5',
  'class-transformer/storage',
  'file-type',
  'swagger-ui-dist/absolute-path.js',
];

/** What the service sends to browsers from other packages, and finds with `require.resolve`. */
const PACKAGE_FILES = [
  'swagger-ui-dist/swagger-ui-bundle.js',
  'swagger-ui-dist/swagger-ui-bundle.js.LICENSE.txt',
  'swagger-ui-dist/swagger-ui.css',
  'uplot/dist/uPlot.iife.min.js',
  'uplot/dist/uPlot.min.css',
];

/** esbuild's names for the loads that it cannot follow. */
const HIDDEN_IMPORTS = ['indirect-require', 'unsupported-require-call', 'unsupported-dynamic-import'];

/** Returns the files that went in. */
export async function bundleCommand(outdir) {
  const { metafile, warnings } = await build({
    entryPoints: { onceover: 'src/cli/main.ts' },
    outdir,
    // Keeps the lazy imports lazy, so that `--help` and `bulk` do not load Nest.
    splitting: true,
    bundle: true,
    platform: 'node',
    conditions: [],
    format: 'esm',
    target: 'node20.19',
    keepNames: true,
    metafile: true,
    logLevel: 'error',
    logOverride: Object.fromEntries(HIDDEN_IMPORTS.map((id) => [id, 'warning'])),
    // Bundled CommonJS packages still require Node's own modules.
    banner: { js: `const require = process.getBuiltinModule('module').createRequire(import.meta.url);` },
    plugins: [{ name: 'onceover', setup }],
  });
  refuseMissingPieces(metafile, warnings);
  chmodSync(join(outdir, 'onceover.js'), 0o755);

  const assets = (await filesIn('src')).filter((file) => !file.endsWith('.ts'));
  for (const file of assets) cpSync(file, join(outdir, 'assets', file));
  for (const file of PACKAGE_FILES) cpSync(`node_modules/${file}`, join(outdir, 'assets', file));
  const modules = Object.keys(metafile.inputs).filter((file) => existsSync(file));
  return [...modules, ...PACKAGE_FILES.map((file) => `node_modules/${file}`)];
}

function setup(bundler) {
  bundler.onResolve({ filter: PEERS }, () => ({ external: true }));
  // These resolve to a path that does not exist, so that the command never loads the app's own copy.
  bundler.onResolve({ filter: new RegExp(`^(${UNUSED.join('|')})(/|$)`) }, ({ path, kind }) =>
    kind === 'import-statement' ? undefined : { path: `./unused/${path}`, external: true },
  );
  keepNamedExports(bundler);
  bundler.onLoad({ filter: /\.m?js$/, namespace: 'file' }, ({ path }) => ({
    contents: withPlainRequire(readFileSync(path, 'utf8')),
  }));
  // Through swc, because esbuild emits no decorator metadata.
  bundler.onLoad({ filter: /\.ts$/ }, async ({ path }) => {
    const { code } = await transform(readFileSync(path, 'utf8'), { ...swcOptions, sourceMaps: false });
    return { contents: withAssets(withPlainRequire(code), relative(root, path)) };
  });
}

/** When it splits, esbuild gives `import()` of a CommonJS package only a default export. This gives it Node's names. */
function keepNamedExports(bundler) {
  const namespace = 'exports-of';
  bundler.onResolve({ filter: /^[@\w]/ }, async ({ path, kind, resolveDir }) => {
    if (kind !== 'dynamic-import' || !isPackage(path)) return undefined;
    const { path: file } = await bundler.resolve(path, { kind: 'import-statement', resolveDir });
    // With the .mjs extension, esbuild gives `default` the meaning that Node does.
    return file ? { namespace, path: `${relative(root, file)}.mjs`, pluginData: file } : undefined;
  });
  bundler.onLoad({ filter: /./, namespace }, async ({ pluginData: file }) => {
    const names = Object.keys(await import(pathToFileURL(file).href)).filter((name) => /^[\w$]+$/.test(name));
    return { contents: `export { ${names.join()} } from ${JSON.stringify(file)};`, resolveDir: root };
  });
}

/** esbuild follows `require`, but not `createRequire`. What it requires is still run only on demand. */
function withPlainRequire(code) {
  return code
    .replaceAll('const require = createRequire(import.meta.url);', '')
    .replaceAll('createRequire(import.meta.url)', 'require');
}

/** Points a module of ours at the copies of the files that it finds beside itself or in packages. */
function withAssets(code, source) {
  const assetUrl = (name) => `new URL('assets/' + ${name}, import.meta.url)`;
  return code
    .replaceAll('import.meta.url', `${assetUrl(JSON.stringify(source))}.href`)
    .replaceAll(
      'require.resolve(',
      `((name) => process.getBuiltinModule('url').fileURLToPath(${assetUrl('name')}))(`,
    );
}

function refuseMissingPieces({ inputs }, warnings) {
  const hidden = warnings
    .filter(({ id, location }) => HIDDEN_IMPORTS.includes(id) && location.file.startsWith('src/'))
    .map(({ location }) => `${location.file} hides what it loads: ${location.lineText.trim()}`);
  const unresolved = Object.entries(inputs).flatMap(([file, { imports }]) =>
    imports
      .filter(({ path, external }) => external && isPackage(path) && !PEERS.test(path))
      .map(({ path }) => `${file} loads ${path}, which is not installed`),
  );
  const problems = [...hidden, ...unresolved];
  if (problems.length > 0) throw new Error(`The command's bundle is not whole:\n${problems.join('\n')}`);
}

function isPackage(path) {
  return /^(?!node:)[@\w]/.test(path) && !isBuiltin(path);
}
