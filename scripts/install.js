// Lets `npm start` and `npm test` work in a fresh clone, and after a pull that added a dependency.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';

const { devDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
// npm writes its own lock file last, so an interrupted install is done again.
const needed = ['.package-lock.json', ...Object.keys(devDependencies)];

if (!needed.every((name) => existsSync(`node_modules/${name}`))) {
  console.error('Installing dependencies with npm.');
  const flags = ['--no-save', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund'];
  process.exitCode = spawnSync('npm', ['install', ...flags], { stdio: 'inherit' }).status ?? 1;
}
