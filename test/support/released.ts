import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { built, scratchFolder } from './build.js';
import { startProgram } from './program.js';

/** The commit that wrote version 1 of the stored formats. */
const RELEASE = '6cdee90';

/** Where a file of the released commit, such as `src/index.ts`, is compiled to. It comes from git's history. */
export function released(path: string): string {
  const folder = built(`../release-${RELEASE}`);
  if (!existsSync(folder)) compileRelease(folder);
  return join(folder, path.replace(/\.ts$/, '.js'));
}

/** Runs the released `onceover ...` as a real process. */
export function startReleased(args: string[], env: Record<string, string> = {}) {
  return startProgram([process.execPath, released('src/cli/main.ts'), ...args], {
    env: { ...process.env, ...env },
  });
}

function compileRelease(folder: string): void {
  const source = join(scratchFolder('release'), 'source');
  mkdirSync(source);
  const archive = execFileSync('git', ['archive', RELEASE], { cwd: built('../..'), maxBuffer: 2 ** 26 });
  execFileSync('tar', ['-x', '-C', source], { input: archive });
  const script = `console.log(await (await import('./scripts/compile.js')).compile())`;
  const out = execFileSync(process.execPath, ['--input-type=module', '-e', script], { cwd: source });
  try {
    renameSync(out.toString().trim(), folder);
  } catch (error) {
    // Another test was quicker.
    if (!existsSync(folder)) throw error;
  }
}
