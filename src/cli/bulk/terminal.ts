import { createInterface } from 'node:readline';
import { SingleBar } from 'cli-progress';
import { deriveKey, OnceoverClient } from '../../client/index.js';
import { formatMoney, type Micros } from '../../service/billing/money.js';
import { Job } from './job.js';
import { makePlan, type BulkOptions } from './plan.js';
import { poolFetch } from './pool-fetch.js';
import { describePlan, describeStop, describeSummary } from './report.js';
import type { Summary } from './summary.js';

export interface CommandOptions extends Omit<BulkOptions, 'keySecret'> {
  maxCost?: Micros;
  yes?: boolean;
  json?: boolean;
}

/** Set apart from 1, so that a script can tell "run it again" from "fix the command". */
const EXIT_UNFINISHED = 2;

const PROGRESS_MS = 250;
const SIGNALS = ['SIGINT', 'SIGTERM'] as const;

/** Runs a job for a person at a terminal, and gives the exit code. Only the summary goes to standard output. */
export async function runBulk(options: CommandOptions): Promise<number> {
  const apiKey = process.env.ONCEOVER_API_KEY?.trim();
  if (!apiKey) throw new Error("Set ONCEOVER_API_KEY to your account's API key.");
  const client = clientFor(apiKey);
  // The service stores only a hash of the API key, so its database does not give this secret away.
  const plan = await makePlan(client, { ...options, keySecret: deriveKey('bulk keys', apiKey) });
  console.error(describePlan(plan));
  if (options.maxCost !== undefined && plan.maxCost > options.maxCost) {
    throw new Error(
      `Nothing was checked: the job can cost ${formatMoney(plan.maxCost)}, and --max-cost is ${formatMoney(options.maxCost)}.`,
    );
  }
  if (options.yes && plan.wrongColumn) {
    throw new Error(
      'Nothing was checked. Correct --column, or leave out --yes and answer y to check the rest.',
    );
  }
  if (!options.yes && !(await confirmed())) {
    throw new Error('Nothing was checked. Answer y to go ahead, or pass --yes.');
  }

  const summary = await runWithProgress(new Job(client, plan), plan.rows);
  console.log(options.json ? JSON.stringify(summary) : describeSummary(summary));
  if (summary.complete) return 0;
  console.error(describeStop(summary));
  return EXIT_UNFINISHED;
}

function clientFor(apiKey: string): OnceoverClient {
  const url = process.env.ONCEOVER_URL?.trim();
  if (!url || !/^https?:\/\//i.test(url) || !URL.canParse(url)) {
    throw new Error("Set ONCEOVER_URL to the service's address, such as http://127.0.0.1:3000.");
  }
  return new OnceoverClient({ url, apiKey, fetch: poolFetch(new URL(url).origin) });
}

async function confirmed(): Promise<boolean> {
  const terminal = createInterface({
    input: process.stdin,
    output: process.stderr,
    prompt: 'Go ahead? [y/N] ',
  });
  terminal.prompt();
  try {
    for await (const line of terminal) return /^y(es)?$/i.test(line.trim());
    console.error();
    return false;
  } finally {
    terminal.close();
  }
}

/** Shows progress, and turns the first Ctrl-C into a clean stop. The second ends the process, which is as safe. */
async function runWithProgress(job: Job, total: number): Promise<Summary> {
  const bar = new SingleBar({
    format: '{bar} {percentage}% | {value}/{total} rows | {eta_formatted} left',
    barCompleteChar: '█',
    barIncompleteChar: '░',
    etaBuffer: 40,
    // Cutting long lines would switch the terminal's wrapping off, and a kill would leave it so.
    linewrap: true,
    barsize: 30,
    noTTYOutput: true,
    notTTYSchedule: 10_000,
  });
  const interrupt = () => {
    console.error('\nWaiting for the calls under way. Press Ctrl-C again to quit now, which is as safe.');
    job.interrupt();
  };
  for (const signal of SIGNALS) process.once(signal, interrupt);
  bar.start(total, 0);
  const timer = setInterval(() => bar.update(job.finished), PROGRESS_MS);
  try {
    return await job.run();
  } finally {
    clearInterval(timer);
    bar.update(job.finished);
    bar.stop();
    for (const signal of SIGNALS) process.off(signal, interrupt);
  }
}
