import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { built, scratchFolder } from './build.js';
import { startProgram } from './program.js';

/** The commit of each release. Every later version must open the data that they wrote. */
export const RELEASES = { '0.1': '6cdee90', '0.2': '0adcc25' };

export type Release = keyof typeof RELEASES;

/** The only release that must be able to run beside this version. */
export const LAST_RELEASE: Release = '0.2';

/** Where a file of a released commit, such as `src/index.ts`, is compiled to. It comes from git's history. */
export function released(path: string, release: Release = '0.1'): string {
  const folder = built(`../release-${RELEASES[release]}`);
  if (!existsSync(folder)) compileRelease(RELEASES[release], folder);
  return join(folder, path.replace(/\.ts$/, '.js'));
}

/** Runs the released `onceover ...` as a real process. */
export function startReleased(args: string[], env: Record<string, string> = {}, release?: Release) {
  return startProgram([process.execPath, released('src/cli/main.ts', release), ...args], {
    env: { ...process.env, ...env },
  });
}

function compileRelease(commit: string, folder: string): void {
  const source = join(scratchFolder('release'), 'source');
  mkdirSync(source);
  const archive = execFileSync('git', ['archive', commit], { cwd: built('../..'), maxBuffer: 2 ** 26 });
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
