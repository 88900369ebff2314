import { createHash } from 'node:crypto';
import { createReadStream, existsSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { deriveKey, type Product, type VerificationResult } from '../../client/index.js';
import { DAY_MS } from '../../shared/time.js';

/** The stored form. Version 0.1 wrote only the first six fields. */
export interface JobFields {
  /** The input's path, the column, the products and the job's name. */
  job: string;
  startedAt: string;
  /** The job cannot be resumed after this time, which is shortly before its first idempotency key can expire. */
  resumableUntil?: string;
  /** The most times that a row has been asked again for having no verdict. */
  round: number;
  /** The rows that have an answer in the output. */
  answered: number;
  /** The digests of outputs that this job wrote, which it may therefore replace. */
  digests: string[];
  /** Fixed when the job begins, so that every run of it finds the same results stale. */
  staleness?: {
    /** By product. */
    checkedBeforeMs: Record<string, number>;
    /** On the service's clock, so that a wrong clock here cannot make the job's own answers stale. */
    answeredBeforeMs: number;
  };
  /** Set for a job that bypasses the cache, whose keys no other job shares. */
  freshSalt?: string;
  /** Goes into every key, so that an identifier cannot be found by trying each. Kept here to outlast an API key. */
  keySecret?: string;
  /** The digest of the input, as the latest run read it. */
  input?: string;
  /** When a run first ended with no row pending or failed. */
  finishedAt?: string;
  /** Absent if version 0.1 or 0.2 began the job, which may then rely on answers under the keys of 0.1. */
  secretKeysOnly?: true;
}

export interface RunOptions {
  file: string;
  out: string;
  /** The secret that goes into the job's idempotency keys, unless its record already has one. */
  keySecret: string;
  fresh?: boolean;
  overwrite?: boolean;
}

export interface RunStart {
  products: readonly Product[];
  retentionDays: number;
  serviceTimeMs: number;
}

export interface Progress {
  answered: number;
  retries: number;
  /** No row is pending or failed. */
  complete: boolean;
  /** Some rows are pending. */
  stoppedEarly: boolean;
}

const MINUTE_MS = 60_000;

export function recordPath(output: string): string {
  return `${output}.onceover`;
}

/** Where a file is written before it takes its name. */
export function draftPath(path: string): string {
  return `${path}.onceover-draft`;
}

export async function digestOf(path: string): Promise<string> {
  const hash = createHash('sha256');
  for await (const bytes of createReadStream(path)) hash.update(bytes as Buffer);
  return hash.digest('hex');
}

/** What is kept beside the output, so that a later run goes on with the same job. */
export class JobRecord {
  private retentionMs = 0;

  private constructor(
    private readonly path: string,
    readonly fields: JobFields,
    /** An earlier run of this job had begun. */
    readonly resumed: boolean,
  ) {}

  /** Goes on with the job that is recorded for this output, or starts the next. Writes nothing. */
  static async open(output: string, job: string, run: RunOptions): Promise<JobRecord> {
    const path = recordPath(output);
    const found = existsSync(path) ? readFields(path) : undefined;
    const earlier = found?.job === job ? found : undefined;
    const current = { input: await digestOf(run.file), keySecret: found?.keySecret ?? run.keySecret };
    if (earlier && continues(earlier, current.input, run)) {
      const hasExpired = Date.now() > Date.parse(earlier.resumableUntil ?? '');
      if (!hasExpired) return new JobRecord(path, { ...earlier, ...current }, true);
      if (!run.overwrite) throw expired(earlier);
    }
    const fields: JobFields = {
      job,
      startedAt: new Date().toISOString(),
      round: run.fresh ? 0 : (earlier?.round ?? 0),
      answered: earlier?.answered ?? 0,
      digests: earlier?.digests ?? [],
      // The salt is not random, so that concurrent runs, or one that lost its record, still share their keys.
      freshSalt: run.fresh ? deriveKey(output, current.input) : undefined,
      secretKeysOnly: true,
      ...current,
    };
    return new JobRecord(path, fields, false);
  }

  /**
   * Saves the record, and must be called before the run's first call. It never moves `resumableUntil` later, since the
   * keys of earlier runs keep their expiry.
   */
  begin({ products, retentionDays, serviceTimeMs }: RunStart): void {
    if (!this.resumed) {
      const cutoff = ({ cache_ttl_s }: Product) =>
        Date.now() - DAY_MS - (this.fields.freshSalt === undefined ? cache_ttl_s * 1000 : 0);
      const checkedBeforeMs = Object.fromEntries(products.map((product) => [product.id, cutoff(product)]));
      this.fields.staleness = { checkedBeforeMs, answeredBeforeMs: serviceTimeMs };
    }
    this.retentionMs = retentionDays * DAY_MS;
    // The margin gives a resumed run time to finish before its keys expire.
    this.shortenTo(Date.now() + this.retentionMs - Math.min(DAY_MS, this.retentionMs / 10));
    this.save();
  }

  /** Whether an earlier job's result is too old for this one. */
  isStale({ product, checked_at }: VerificationResult, answeredAtMs: number): boolean {
    const { staleness } = this.fields;
    if (!staleness || answeredAtMs >= staleness.answeredBeforeMs) return false;
    return Date.parse(checked_at) < (staleness.checkedBeforeMs[product] ?? 0);
  }

  /**
   * Makes the job expire no later than the key that was answered at this time. Call it when a row is asked again
   * because of a replayed answer: a resumed run must replay that answer to find the row's next key.
   */
  dependOnKeyFrom(answeredAtMs: number): void {
    // Whole minutes, so that few rows cause a write.
    if (this.shortenTo(Math.floor((answeredAtMs + this.retentionMs) / MINUTE_MS) * MINUTE_MS)) this.save();
  }

  /** `digest` is that of the output which this run is about to publish, if any. */
  end({ complete, retries, answered }: Progress, digest?: string): void {
    const { fields } = this;
    if (complete) fields.finishedAt ??= new Date().toISOString();
    if (digest) Object.assign(fields, { answered, digests: [...fields.digests, digest] });
    fields.round = retries;
    this.save();
  }

  private shortenTo(untilMs: number): boolean {
    if (untilMs >= Date.parse(this.fields.resumableUntil ?? '')) return false;
    this.fields.resumableUntil = new Date(untilMs).toISOString();
    return true;
  }

  private save(): void {
    const draft = draftPath(this.path);
    rmSync(draft, { force: true });
    writeFileSync(draft, `${JSON.stringify(this.fields)}\n`, { flag: 'wx', flush: true });
    renameSync(draft, this.path);
  }
}

function continues(earlier: JobFields, input: string, run: RunOptions): boolean {
  if (run.fresh && earlier.freshSalt === undefined) return false;
  if (earlier.finishedAt === undefined) return true;
  // The command may be run again because it was killed just after it wrote the output. So for a day, repeating a
  // `--fresh` job replays it, and does not pay again.
  const freshAgain = run.fresh && Date.now() > Date.parse(earlier.finishedAt) + DAY_MS;
  return earlier.input === input && !freshAgain;
}

function expired({ startedAt }: JobFields): Error {
  return new Error(
    `This job began on ${startedAt.slice(0, 10)}. Keys that it relies on may have expired, and their rows would be ` +
      'paid for again. Pass --overwrite to start it as a new job, or put the rows that you still need in a file of their own.',
  );
}

function readFields(path: string): JobFields {
  const text = readFileSync(path, 'utf8');
  try {
    return JSON.parse(text) as JobFields;
  } catch {
    throw new Error(`${path} is damaged. Delete it and run again, as a new job.`);
  }
}
