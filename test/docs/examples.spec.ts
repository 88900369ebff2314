// Compiles every ```ts block of the README and the docs against the real exports.
//
// A block is a module, or a list of class members, either of which may follow imports. It need not import
// from onceover or @nestjs/common. What stands for the reader's own code is declared in placeholders.d.ts.
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import * as common from '@nestjs/common';
import { scratchFolder } from '../support/build.js';
import { startProgram } from '../support/program.js';

const root = fileURLToPath(new URL('../..', import.meta.url));
const read = (path: string) => readFileSync(join(root, path), 'utf8');

const IMPLIED_IMPORTS = {
  onceover: [...read('src/index.ts').matchAll(/(\w+)(?=,|\s*\})/g)].map(([, name]) => name!),
  '@nestjs/common': Object.keys(common).filter((name) => name !== 'Scope'),
};

function examplesIn(page: string) {
  const text = read(page);
  return [...text.matchAll(/^ *```(?:ts|typescript)\n(.*?)^ *```/gms)].map((match) => ({
    name: `${page.replaceAll('/', '-')}-line-${text.slice(0, match.index).split('\n').length}.ts`,
    code: match[1]!,
  }));
}

function toModule(code: string): string {
  const [, imports = '', rest = ''] = /^((?:\s*import [^;]+;)*)(.*)$/s.exec(code)!;
  const implied = Object.entries(IMPLIED_IMPORTS).map(([from, names]) => {
    const missing = names.filter(
      (name) =>
        new RegExp(`\\b${name}\\b`).test(rest) &&
        !new RegExp(`\\b${name}\\b`).test(imports) &&
        !new RegExp(`(class|const|interface|type|function) ${name}\\b`).test(rest),
    );
    return `import { ${missing.join()} } from '${from}';`;
  });
  const isMembers = /^(@|constructor\()/m.test(rest) && !/^(export )?class /m.test(rest);
  return implied.join('') + imports + (isMembers ? `class Example { [member: string]: any; ${rest} }` : rest);
}

it('compiles the examples in the docs', async () => {
  const pages = ['README.md', ...readdirSync(join(root, 'docs')).map((name) => `docs/${name}`)];
  const examples = pages
    .filter((page) => page.endsWith('.md') && existsSync(join(root, page)))
    .flatMap(examplesIn);
  expect(examples.length).toBeGreaterThan(10);

  const folder = scratchFolder('examples');
  for (const { name, code } of examples) writeFileSync(join(folder, name), toModule(code));
  const project = {
    extends: join(root, 'tsconfig.json'),
    compilerOptions: {
      types: ['node', 'jest'],
      isolatedModules: false,
      paths: {
        onceover: [join(root, 'src/index.ts')],
        'onceover/client': [join(root, 'src/client/index.ts')],
        'onceover/testing': [join(root, 'src/idempotency/testing/index.ts')],
      },
    },
    include: ['*.ts', join(root, 'test/docs/placeholders.d.ts')],
  };
  writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify(project));

  const compiler = startProgram([process.execPath, join(root, 'node_modules/typescript/bin/tsc')], {
    cwd: folder,
  });
  expect(await compiler.exited).toMatchObject({ stdout: '', code: 0 });
}, 180_000);
