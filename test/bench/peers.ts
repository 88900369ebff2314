import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';

/** Installs packages, by name and version, inside node_modules, where they find the same Nest as we use. */
export function installPeer(peer: string, dependencies: Record<string, string>): string {
  const folder = resolve(`node_modules/.cache/bench-${peer}`);
  const modules = join(folder, 'node_modules');
  const names = Object.keys(dependencies);
  if (names.every((name) => existsSync(join(modules, name)))) return modules;
  console.log(`Installing ${names.join(' and ')} for the benchmark.`);
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ dependencies }));
  // The Redis peer names Nest 10 as its peer, and runs on 12.
  execFileSync('npm', ['install', '--legacy-peer-deps', '--ignore-scripts'], {
    cwd: folder,
    stdio: 'inherit',
  });
  return modules;
}
