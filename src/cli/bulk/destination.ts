import { createHash } from 'node:crypto';
import { appendFileSync, createReadStream, type BigIntStats } from 'node:fs';
import { open, readFile, realpath, rename, rm, stat, writeFile, type FileHandle } from 'node:fs/promises';
import { basename, dirname, join, relative } from 'node:path';
import { BulkError } from './bulk-error.js';

/** Kept beside the output. Charges never depend on it: the keys alone prevent a second one. */
interface JobRecord {
  /** What the output is the result of. */
  job: string;
  startedAt: string;
  /** Shortly before the first of its keys can expire. Set by the first run that sends any. */
  resumableUntil?: string;
  round: number;
  /** The rows that have an answer in the output. */
  answered: number;
  /** The digests of outputs that this job wrote, which it may therefore replace. */
  digests: string[];
}

const DAY_MS = 86_400_000;

/** The output file. It appears whole or not at all, and replaces only what the same job wrote. */
export class Destination {
  private readonly digest = createHash('sha256');
  private draft: FileHandle | undefined;

  private constructor(
    private readonly path: string,
    private record: JobRecord,
    private readonly existing: BigIntStats | undefined,
    /** An earlier run of this job had begun. */
    readonly resumed: boolean,
  ) {}

  /** Checks everything and writes nothing. */
  static async inspect(input: string, out: string, work: unknown, overwrite: boolean): Promise<Destination> {
    if (/\.(xlsx?|ods|numbers)$/i.test(out))
      throw new BulkError('The output is a CSV, so give --out a .csv name.');
    const folder = await ifFound(realpath(dirname(out)));
    if (folder === undefined) throw new BulkError(`The folder for --out, ${dirname(out)}, does not exist.`);
    const path = (await ifFound(realpath(out))) ?? join(folder, basename(out));

    const source = await identity(input);
    for (const file of [path, recordPath(path), draftPath(path), draftPath(recordPath(path))]) {
      if (sameFile(source, await identity(file))) {
        throw new BulkError(`Writing ${out} would overwrite the input. Give --out another name.`);
      }
    }
    const existing = await identity(path);
    if (existing && !existing.isFile())
      throw new BulkError(`${out} is not a file. Give --out the name of one.`);

    const job = JSON.stringify([relative(dirname(path), await realpath(input)), work]);
    const found = await readRecord(path);
    let record = found?.job === job ? found : undefined;
    const digest = existing?.size ? await digestOf(path) : undefined;
    const ours = digest !== undefined && record?.digests.includes(digest) === true;
    if (digest !== undefined && !ours && !overwrite) {
      const cause = record?.digests.length
        ? 'was changed after this job wrote it'
        : 'exists, and this job did not write it';
      throw new BulkError(`${out} ${cause}. Give --out another name, or pass --overwrite to replace it.`);
    }
    if (record?.resumableUntil && Date.now() > Date.parse(record.resumableUntil)) {
      if (!overwrite) {
        throw new BulkError(
          `This job began on ${record.startedAt.slice(0, 10)}, so its keys may have expired and its rows would be ` +
            'paid for again. Pass --overwrite to do that, or put the rows that you still need in a file of their own.',
        );
      }
      record = undefined;
    }

    const start = record ?? { job, startedAt: new Date().toISOString(), round: 0 };
    const answered = ours ? (record?.answered ?? 0) : 0;
    return new Destination(
      path,
      { ...start, answered, digests: ours ? [digest] : [] },
      existing,
      record !== undefined,
    );
  }

  get round(): number {
    return this.record.round;
  }

  /** `retentionDays` applies to this run's keys. Those of earlier runs keep the time that they were given. */
  async begin(retentionDays: number): Promise<void> {
    // The end of that time is left for the run that resumes.
    const days = retentionDays - Math.min(1, retentionDays / 10);
    const earlier = this.record.resumableUntil;
    const until = Math.min(Date.now() + days * DAY_MS, earlier ? Date.parse(earlier) : Infinity);
    await this.save({ ...this.record, resumableUntil: new Date(until).toISOString() });
    await rm(draftPath(this.path), { force: true });
    this.draft = await open(
      draftPath(this.path),
      'wx',
      this.existing ? Number(this.existing.mode) & 0o777 : 0o666,
    );
    // Without the mark, Excel reads UTF-8 in the system's own encoding.
    this.write('\uFEFF');
  }

  /** Synchronous, since no call can start while the job waits for a turn of the event loop. */
  write(text: string): void {
    if (!this.draft) throw new Error('The draft is not open');
    this.digest.update(text);
    appendFileSync(this.draft.fd, text);
  }

  /** Puts the draft in place, unless the job stopped short of the output that is there. Says whether it did. */
  async publish(progress: { answered: number; round: number; complete: boolean }): Promise<boolean> {
    const { answered, round, complete } = progress;
    if (!complete && answered <= this.record.answered) {
      await this.save({ ...this.record, round });
      return false;
    }
    await this.draft?.sync();
    if (!(await this.ownsDraft())) {
      throw new BulkError(
        `Another run is writing ${this.path}, and will finish the job. No row is paid for twice.`,
      );
    }
    if ((await identity(this.path))?.mtimeNs !== this.existing?.mtimeNs) {
      throw new BulkError(
        `${this.path} changed while the job ran, so it was left alone. Run again with another --out.`,
      );
    }
    // The record goes first and names both files, so a kill between the two steps leaves one that is known.
    await this.save({
      ...this.record,
      round,
      answered,
      digests: [...this.record.digests, this.digest.digest('hex')],
    });
    await rename(draftPath(this.path), this.path);
    return true;
  }

  async close(): Promise<void> {
    const unpublished = await this.ownsDraft();
    await this.draft?.close();
    if (unpublished) await rm(draftPath(this.path), { force: true });
  }

  private async ownsDraft(): Promise<boolean> {
    return sameFile(await this.draft?.stat({ bigint: true }), await identity(draftPath(this.path)));
  }

  private async save(record: JobRecord): Promise<void> {
    const draft = draftPath(recordPath(this.path));
    await rm(draft, { force: true });
    await writeFile(draft, `${JSON.stringify(record)}\n`, { flag: 'wx', flush: true });
    await rename(draft, recordPath(this.path));
    this.record = record;
  }
}

function recordPath(path: string): string {
  return `${path}.onceover`;
}

function draftPath(path: string): string {
  return `${path}.onceover-draft`;
}

async function readRecord(path: string): Promise<JobRecord | undefined> {
  const text = await ifFound(readFile(recordPath(path), 'utf8'));
  try {
    return text === undefined ? undefined : (JSON.parse(text) as JobRecord);
  } catch {
    throw new BulkError(`${recordPath(path)} is damaged. Delete it and run again: no row is paid for twice.`);
  }
}

async function digestOf(path: string): Promise<string> {
  const hash = createHash('sha256');
  for await (const bytes of createReadStream(path)) hash.update(bytes as Buffer);
  return hash.digest('hex');
}

function identity(path: string): Promise<BigIntStats | undefined> {
  return ifFound(stat(path, { bigint: true }));
}

/** By device and inode, which sees through links and through names that differ only in case. */
function sameFile(a: BigIntStats | undefined, b: BigIntStats | undefined): boolean {
  return a !== undefined && a.dev === b?.dev && a.ino === b.ino;
}

function ifFound<T>(lookup: Promise<T>): Promise<T | undefined> {
  return lookup.catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ENOENT') throw error;
    return undefined;
  });
}
