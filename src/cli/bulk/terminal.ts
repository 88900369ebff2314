import { createInterface } from 'node:readline';
import { SingleBar } from 'cli-progress';
import { deriveKey, OnceoverClient } from '../../client/index.js';
import { formatMoney } from '../../service/billing/money.js';
import { print, printableLines } from '../output.js';
import { Caller } from './caller.js';
import { runJob } from './job.js';
import { Pacer } from './pacer.js';
import { makePlan, type BulkOptions, type Plan } from './plan.js';
import { poolFetch } from './pool-fetch.js';
import { describePlan, describeStop, describeSummary } from './report.js';

/** Set apart from 1, so that a script can tell "run it again" from "fix the command". */
const EXIT_UNFINISHED = 2;

const PROGRESS_MS = 250;
const SIGNALS = ['SIGINT', 'SIGTERM'] as const;

/** Runs a job for a person at a terminal, and gives the exit code. Only the summary goes to standard output. */
export async function runBulk(options: Omit<BulkOptions, 'keySecret'>): Promise<number> {
  const apiKey = process.env.ONCEOVER_API_KEY?.trim();
  const url = process.env.ONCEOVER_URL?.trim() ?? '';
  if (!apiKey) throw new Error("Set ONCEOVER_API_KEY to your account's API key.");
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url))
    throw new Error("Set ONCEOVER_URL to the service's address, such as http://127.0.0.1:3000.");
  const client = new OnceoverClient({ url, apiKey, fetch: poolFetch(new URL(url).origin) });
  // The service stores only a hash of the API key, so its database does not give this secret away.
  const plan = await makePlan(client, { ...options, keySecret: deriveKey('bulk keys', apiKey) });
  console.error(printableLines(describePlan(plan)));
  await approve(plan);

  const caller = new Caller(client, new Pacer(plan.balance.rate_limit), plan.spending);
  const summary = await runWithProgress(plan, caller);
  print(options, summary, describeSummary);
  if (summary.complete) return 0;
  console.error(printableLines(describeStop(summary)));
  return EXIT_UNFINISHED;
}

async function approve({ options: { maxCost: limit, yes }, maxCost, wrongColumn }: Plan): Promise<void> {
  if (limit !== undefined && maxCost > limit) {
    throw new Error(
      `Nothing was checked: the job can cost ${formatMoney(maxCost)}, and --max-cost is ${formatMoney(limit)}.`,
    );
  }
  if (yes && wrongColumn)
    throw new Error(
      'Nothing was checked. Correct --column, or leave out --yes and answer y to check the rest.',
    );
  if (!yes && !(await confirmed()))
    throw new Error('Nothing was checked. Answer y to go ahead, or pass --yes.');
}

async function confirmed(): Promise<boolean> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  terminal.setPrompt('Go ahead? [y/N] ');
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
async function runWithProgress(plan: Plan, caller: Caller) {
  const bar = new SingleBar({
    format: '{bar} {percentage}% | {value}/{total} rows | {eta_formatted} left',
    barCompleteChar: '█',
    barIncompleteChar: '░',
    etaBuffer: 40,
    // Without this, the progress bar switches the terminal's line wrapping off, and a kill would leave it off.
    linewrap: true,
    barsize: 30,
    noTTYOutput: true,
    notTTYSchedule: 10_000,
  });
  const interrupt = () => {
    console.error('\nWaiting for the calls under way. Press Ctrl-C again to quit now, which is as safe.');
    caller.stop('The job was interrupted.', { drain: true });
  };
  for (const signal of SIGNALS) process.once(signal, interrupt);
  let finished = 0;
  bar.start(plan.rows, finished);
  const timer = setInterval(() => bar.update(finished), PROGRESS_MS);
  try {
    return await runJob(plan, caller, () => finished++);
  } finally {
    clearInterval(timer);
    bar.update(finished);
    bar.stop();
    for (const signal of SIGNALS) process.off(signal, interrupt);
  }
}
