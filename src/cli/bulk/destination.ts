import { createHash } from 'node:crypto';
import { appendFileSync, existsSync, statSync, type BigIntStats } from 'node:fs';
import { open, realpath, rename, rm, type FileHandle } from 'node:fs/promises';
import { basename, dirname, join, relative } from 'node:path';
import {
  digestOf,
  draftPath,
  JobRecord,
  recordPath,
  type Progress,
  type RunOptions,
  type RunStart,
} from './job-record.js';

/** The output file. It appears whole or not at all, and replaces only what the same command wrote. */
export class Destination {
  private readonly digest = createHash('sha256');
  private draft: FileHandle | undefined;

  private constructor(
    private readonly path: string,
    readonly record: JobRecord,
    private readonly existing: BigIntStats | undefined,
  ) {}

  /**
   * Checks the output's path and opens the job's record, without writing. The input's path and `work` together identify
   * the job.
   */
  static async inspect(options: RunOptions, work: unknown): Promise<Destination> {
    const { file, out, overwrite } = options;
    const path = await resolveOutput(file, out);
    const existing = identity(path);
    if (existing && !existing.isFile()) throw new Error(`${out} is not a file. Give --out the name of one.`);

    const job = JSON.stringify([relative(dirname(path), await realpath(file)), work]);
    const record = await JobRecord.open(path, job, options);
    const { digests } = record.fields;
    const digest = existing?.size ? await digestOf(path) : undefined;
    const ours = digest !== undefined && digests.includes(digest);
    if (digest !== undefined && !ours && !overwrite) {
      const cause =
        digests.length > 0 ? 'was changed after this job wrote it' : 'exists, and this job did not write it';
      throw new Error(`${out} ${cause}. Give --out another name, or pass --overwrite to replace it.`);
    }
    // Keep only the digest and the count of answers of the output that exists now, if this job wrote it.
    Object.assign(record.fields, ours ? { digests: [digest] } : { answered: 0, digests: [] });
    return new Destination(path, record, existing);
  }

  async begin(start: RunStart): Promise<void> {
    this.record.begin(start);
    const mode = this.existing ? Number(this.existing.mode) & 0o777 : 0o666;
    await rm(draftPath(this.path), { force: true });
    this.draft = await open(draftPath(this.path), 'wx', mode);
  }

  /** It is synchronous because the job would start no new call while it awaited a write. */
  write(data: string | Uint8Array): void {
    this.digest.update(data);
    appendFileSync(this.draft!.fd, data);
  }

  /**
   * Renames the draft to the output, and resolves to true. A run that stopped early with no more answers than the
   * existing output has leaves that file alone, and resolves to false.
   */
  async publish(progress: Progress): Promise<boolean> {
    if (progress.stoppedEarly && progress.answered <= this.record.fields.answered) {
      this.record.end(progress);
      return false;
    }
    await this.draft?.sync();
    if (!(await this.ownsDraft())) {
      throw new Error(
        `Another run is writing ${this.path}, and will finish the job. No row is paid for twice.`,
      );
    }
    if (identity(this.path)?.mtimeNs !== this.existing?.mtimeNs) {
      throw new Error(
        `${this.path} changed while the job ran, so it was left alone. Move it away and run again.`,
      );
    }
    // The record is saved first, with the digests of the old output and the new. So after a kill between these two
    // steps, the next run still knows that this job wrote the output.
    this.record.end(progress, this.digest.digest('hex'));
    await rename(draftPath(this.path), this.path);
    return true;
  }

  async close(): Promise<void> {
    const unpublished = await this.ownsDraft();
    await this.draft?.close();
    if (unpublished) await rm(draftPath(this.path), { force: true });
  }

  private async ownsDraft(): Promise<boolean> {
    return sameFile(await this.draft?.stat({ bigint: true }), identity(draftPath(this.path)));
  }
}

async function resolveOutput(input: string, out: string): Promise<string> {
  if (out === '-')
    throw new Error('The job resumes from its output, so --out must be a file, not standard output (-).');
  if (/\.(xls[bm]?|ods|numbers)$/i.test(out)) throw new Error('Give --out an .xlsx or a .csv name.');
  if (!existsSync(dirname(out))) throw new Error(`The folder for --out, ${dirname(out)}, does not exist.`);
  const path = existsSync(out) ? await realpath(out) : join(await realpath(dirname(out)), basename(out));

  const source = identity(input);
  for (const file of [path, recordPath(path), draftPath(path), draftPath(recordPath(path))]) {
    if (sameFile(source, identity(file))) {
      throw new Error(`Writing ${out} would overwrite the input. Give --out another name.`);
    }
  }
  return path;
}

function identity(path: string): BigIntStats | undefined {
  return statSync(path, { bigint: true, throwIfNoEntry: false });
}

/** By device and inode, which sees through links and through names that differ only in case. */
function sameFile(a: BigIntStats | undefined, b: BigIntStats | undefined): boolean {
  return a !== undefined && a.dev === b?.dev && a.ino === b.ino;
}
