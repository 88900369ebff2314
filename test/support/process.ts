import { built } from './build.js';
import { startProgram } from './program.js';

/** The file that `onceover` runs: its bundle under Jest, and its source in a benchmark. */
export const COMMAND = process.env.ONCEOVER_TEST_COMMAND ?? 'src/cli/main.ts';

export type TestProcess = ReturnType<typeof startProcess>;

/** Runs a file of the checkout, such as `src/cli/main.ts`, as a real process. */
export function startProcess(
  file: string,
  args: string[] = [],
  env: Record<string, string> = {},
  nodeArgs: string[] = [],
) {
  return startProgram([process.execPath, ...nodeArgs, built(file), ...args], {
    env: { ...process.env, ...env },
  });
}

/** Runs `onceover ...` to its end. */
export function onceover(args: string[], env: Record<string, string> = {}) {
  return startProcess(COMMAND, args, env).exited;
}

/** Starts a server that prints "Listening on URL", as `onceover serve` does. */
export async function startServer(
  file: string,
  args: string[],
  env: Record<string, string>,
  nodeArgs?: string[],
) {
  const server = startProcess(file, args, { PORT: '0', ...env }, nodeArgs);
  const [, url] = await server.waitFor(/Listening on (http:\/\/[\w.:]+)/);
  return { ...server, url: url! };
}
