import { drive, httpCaller, type Caller, type Sample, type Target } from './load.js';
import { printTable, report, spreadOf, type Goal } from './report.js';
import { cpuMs, type Rig } from './rig.js';

export interface Contender {
  /** The process whose CPU time is counted. */
  pid: number;
  connect: () => Caller;
  connections?: number;
  /** Runs before each of its turns. */
  prepare?: () => unknown;
}

interface Round extends Sample {
  statements: number;
  commits: number;
  pageReads: number;
  pageWrites: number;
  nodeUs: number;
  mysqlUs: number;
}

export function overHttp(
  server: { url: string; pid: number },
  target: Omit<Target, 'url'>,
  connections?: number,
): Contender {
  return { pid: server.pid, connect: () => httpCaller({ url: server.url, ...target }), connections };
}

async function measure(rig: Rig, { pid, connect, connections = 64, prepare }: Contender): Promise<Round> {
  await prepare?.();
  const read = async () => ({ ...(await rig.counters()), node: cpuMs(pid), mysql: cpuMs(rig.mysqlPid) });
  const before = await read();
  const sample = await drive(connect, connections, rig.seconds);
  const after = await read();
  const each = (name: keyof typeof before) => (after[name] - before[name]) / sample.calls;
  return {
    ...sample,
    statements: each('statements'),
    commits: each('commits'),
    pageReads: each('pageReads'),
    pageWrites: each('pageWrites'),
    nodeUs: each('node') * 1000,
    mysqlUs: each('mysql') * 1000,
  };
}

/** Runs the contenders in turn, round after round, after one round to warm up. The order flips each time. */
export async function compare(rig: Rig, title: string, contenders: Record<string, Contender>) {
  console.log(`\n${title}`);
  const names = Object.keys(contenders);
  const rounds = Object.fromEntries(names.map((name) => [name, [] as Round[]]));
  for (let round = 0; round <= rig.rounds; round++) {
    for (const name of round % 2 ? names.toReversed() : names) {
      const result = await measure(rig, contenders[name]!);
      if (round > 0) rounds[name]!.push(result);
    }
  }

  const series = (name: string, field: keyof Round) => rounds[name]!.map((round) => round[field]);
  const median = (name: string, field: keyof Round) => spreadOf(series(name, field)).median;
  const fields = ['perSecond', 'medianMs', 'p99Ms', 'statements', 'commits', 'nodeUs', 'mysqlUs'] as const;
  printTable(
    ['', 'per second', 'median ms', 'p99 ms', 'statements', 'commits', 'Node µs', 'MySQL µs'],
    names.map((name) => [name, ...fields.map((field) => median(name, field))]),
  );
  return {
    median,
    /** Each ratio is taken within one round, so that slow spells of the machine cancel out. */
    ratio(name: string, base: string, goal?: Goal, field: 'perSecond' | 'medianMs' = 'perSecond'): void {
      const bases = series(base, field);
      const ratios = series(name, field).map((value, round) => value / bases[round]!);
      report(`${name} / ${base}${field === 'medianMs' ? ', median latency' : ''}`, ratios, goal);
    },
  };
}
