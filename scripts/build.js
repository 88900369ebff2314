// Builds what is published: the library as ESM in dist and as CommonJS in dist/cjs, and the command.
import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, rmSync, writeFileSync } from 'node:fs';
import { bundleCommand } from './bundle-command.js';
import { filesIn, root } from './compile.js';

process.chdir(root);
rmSync('dist', { recursive: true, force: true });
for (const project of ['tsconfig.build.json', 'tsconfig.cjs.json']) {
  execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', '-p', project], { stdio: 'inherit' });
}
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
await bundleCommand('dist/cli/main.js', 'dist/cli');
for (const name of [
  'swagger-ui-bundle.js',
  'swagger-ui-bundle.js.LICENSE.txt',
  'swagger-ui.css',
  'LICENSE',
  'NOTICE',
]) {
  cpSync(`node_modules/swagger-ui-dist/${name}`, `dist/service/platform/openapi/page/${name}`);
}

for (const file of await filesIn('src')) {
  const path = file.slice('src/'.length);
  const stem = path.replace(/\.ts$/, '');
  if (stem === path) {
    cpSync(file, `dist/${path}`);
  } else if (!existsSync(`dist/cjs/${stem}.js`)) {
    // Not part of the library, so the bundle is its only use.
    for (const extension of ['js', 'd.ts']) rmSync(`dist/${stem}.${extension}`, { force: true });
  }
}
