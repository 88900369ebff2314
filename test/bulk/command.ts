import { COMMAND, startProcess, type TestProcess } from '../support/process.js';

export interface BulkRun {
  url: string;
  apiKey: string;
  file: string;
  out: string;
  products: readonly string[];
}

/** Neither asks, nor prints for people. */
export const UNATTENDED = ['--yes', '--json'];

/** Starts the real command on a file whose identifiers are in the column `phone`. */
export function startBulk(job: BulkRun, flags: string[] = [], nodeFlags: string[] = []): TestProcess {
  return startProcess(COMMAND, ...invocation(job, flags), nodeFlags);
}

/** The command's arguments and environment. */
export function invocation(job: BulkRun, flags: string[]): [string[], Record<string, string>] {
  const args = ['bulk', job.file, '--column', 'phone', '--products', job.products.join(), '--out', job.out];
  return [[...args, ...flags], { ONCEOVER_URL: job.url, ONCEOVER_API_KEY: job.apiKey }];
}

/** Runs a job unattended, to its end. */
export function run(job: BulkRun, ...flags: string[]) {
  return ended(startBulk(job, [...UNATTENDED, ...flags]));
}

/** How an unattended run ended, with the fields of its summary if it printed one. */
export async function ended({ exited }: TestProcess) {
  const { code, stdout, stderr } = await exited;
  return { code, stderr, ...JSON.parse(stdout || '{}') };
}
