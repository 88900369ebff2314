// Builds what is published, into dist/esm, dist/cjs and dist/cli. The rest of dist belongs to `nest build`.
import { execFileSync } from 'node:child_process';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { posix } from 'node:path';
import { bundleClient } from './bundle-client.js';
import { bundleCommand } from './bundle-command.js';
import { filesIn, root } from './compile.js';
import { writeNotices } from './notices.js';

process.chdir(root);
for (const folder of ['esm', 'cjs', 'cli']) rmSync(`dist/${folder}`, { recursive: true, force: true });

for (const format of ['esm', 'cjs']) {
  const tsc = ['node_modules/typescript/bin/tsc', '-p', `tsconfig.${format}.json`];
  execFileSync(process.execPath, tsc, { stdio: 'inherit' });
}
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');

// Of the client, tsc's declarations are kept, and a bundle replaces its code.
for (const file of await filesIn('dist/cjs/client')) if (file.endsWith('.js')) rmSync(file);
await bundleClient({ format: 'cjs', outfile: 'dist/cjs/client/index.js' });
const { metafile: client } = await bundleClient({ format: 'esm', outfile: 'dist/esm/client/index.js' });

// One set of declarations, so that a class has one type under `import` and `require`.
const { exports } = JSON.parse(readFileSync('package.json', 'utf8'));
for (const { import: esm, require: cjs } of Object.values(exports).filter((entry) => entry.import)) {
  const from = posix.relative(posix.dirname(esm), cjs);
  writeFileSync(esm.replace(/\.js$/, '.d.ts'), `export * from '${from}';\n`);
}

writeNotices([...Object.keys(client.inputs), ...(await bundleCommand('dist/cli'))], 'dist/cli');
