import { createHash } from 'node:crypto';
import { appendFileSync, type BigIntStats } from 'node:fs';
import { open, realpath, rename, rm, stat, type FileHandle } from 'node:fs/promises';
import { basename, dirname, join, relative } from 'node:path';
import { digestOf, draftPath, ifFound } from './files.js';
import { JobRecord, recordPath, type Progress, type Published, type RunStart } from './job-record.js';

export interface DestinationOptions {
  file: string;
  out: string;
  fresh?: boolean;
  overwrite?: boolean;
}

/** The output file. It appears whole or not at all, and replaces only what the same command wrote. */
export class Destination {
  private readonly digest = createHash('sha256');
  private draft: FileHandle | undefined;

  private constructor(
    private readonly path: string,
    readonly record: JobRecord,
    private readonly existing: BigIntStats | undefined,
    /** What the record says of the existing output, if this job wrote it. */
    private readonly published: Published,
  ) {}

  /** Checks everything and writes nothing. `work` is what, beside the input's path, identifies the job. */
  static async inspect(options: DestinationOptions, work: unknown): Promise<Destination> {
    const { file, out, fresh = false, overwrite = false } = options;
    const path = await resolveOutput(file, out);
    const existing = await identity(path);
    if (existing && !existing.isFile()) throw new Error(`${out} is not a file. Give --out the name of one.`);

    const job = JSON.stringify([relative(dirname(path), await realpath(file)), work]);
    const record = await JobRecord.open(path, { job, inputDigest: await digestOf(file), fresh, overwrite });
    const { answered, digests } = record.fields;
    const digest = existing?.size ? await digestOf(path) : undefined;
    const ours = digest !== undefined && digests.includes(digest);
    if (digest !== undefined && !ours && !overwrite) {
      const cause =
        digests.length > 0 ? 'was changed after this job wrote it' : 'exists, and this job did not write it';
      throw new Error(`${out} ${cause}. Give --out another name, or pass --overwrite to replace it.`);
    }
    const published = ours ? { answered, digests: [digest] } : { answered: 0, digests: [] };
    return new Destination(path, record, existing, published);
  }

  async begin(start: RunStart): Promise<void> {
    this.record.begin(start);
    await rm(draftPath(this.path), { force: true });
    this.draft = await open(
      draftPath(this.path),
      'wx',
      this.existing ? Number(this.existing.mode) & 0o777 : 0o666,
    );
  }

  /** Synchronous, because the job starts no call while it awaits a write. */
  write(data: string | Uint8Array): void {
    if (!this.draft) throw new Error('The draft is not open');
    this.digest.update(data);
    appendFileSync(this.draft.fd, data);
  }

  /** Renames the draft to the output, unless the run stopped with no more answers than that has. Says whether it did. */
  async publish(progress: Progress): Promise<boolean> {
    const { answered, stoppedEarly } = progress;
    if (stoppedEarly && answered <= this.published.answered) {
      this.record.end(progress, this.published);
      return false;
    }
    await this.draft?.sync();
    if (!(await this.ownsDraft())) {
      throw new Error(
        `Another run is writing ${this.path}, and will finish the job. No row is paid for twice.`,
      );
    }
    if ((await identity(this.path))?.mtimeNs !== this.existing?.mtimeNs) {
      throw new Error(
        `${this.path} changed while the job ran, so it was left alone. Move it away and run again.`,
      );
    }
    // The record is saved first and lists both digests, so after a kill between the steps it still knows the output.
    this.record.end(progress, { answered, digests: [...this.published.digests, this.digest.digest('hex')] });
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
}

async function resolveOutput(input: string, out: string): Promise<string> {
  if (out === '-')
    throw new Error('The job resumes from its output, so --out must be a file, not standard output (-).');
  if (/\.(xls[bm]?|ods|numbers)$/i.test(out)) throw new Error('Give --out an .xlsx or a .csv name.');
  const folder = await ifFound(realpath(dirname(out)));
  if (folder === undefined) throw new Error(`The folder for --out, ${dirname(out)}, does not exist.`);
  const path = (await ifFound(realpath(out))) ?? join(folder, basename(out));

  const source = await identity(input);
  for (const file of [path, recordPath(path), draftPath(path), draftPath(recordPath(path))]) {
    if (sameFile(source, await identity(file))) {
      throw new Error(`Writing ${out} would overwrite the input. Give --out another name.`);
    }
  }
  return path;
}

function identity(path: string): Promise<BigIntStats | undefined> {
  return ifFound(stat(path, { bigint: true }));
}

/** By device and inode, which sees through links and through names that differ only in case. */
function sameFile(a: BigIntStats | undefined, b: BigIntStats | undefined): boolean {
  return a !== undefined && a.dev === b?.dev && a.ino === b.ino;
}
