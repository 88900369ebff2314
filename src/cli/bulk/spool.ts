import { randomUUID } from 'node:crypto';
import { appendFileSync, openSync, read, unlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';

const BATCH_CHARS = 32 * 1024;
const readAt = promisify(read);

/** A list of JSON values on disk, so that its length costs no memory. It lasts as long as the process. */
export class Spool<Item> {
  private fd: number | undefined;
  private readonly batchBytes: number[] = [];
  private unwritten = '';

  add(item: Item): void {
    this.unwritten += `${this.unwritten && ','}${JSON.stringify(item)}`;
    if (this.unwritten.length < BATCH_CHARS) return;
    const bytes = Buffer.from(this.unwritten);
    appendFileSync((this.fd ??= openNamelessFile()), bytes);
    this.batchBytes.push(bytes.length);
    this.unwritten = '';
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Item> {
    let position = 0;
    for (const length of this.batchBytes) {
      const { buffer } = await readAt(this.fd!, Buffer.alloc(length), 0, length, position);
      position += length;
      yield* JSON.parse(`[${buffer.toString()}]`) as Item[];
    }
    yield* JSON.parse(`[${this.unwritten}]`) as Item[];
  }
}

/** The file is unlinked at once, so it disappears when the process ends, even by a kill. */
function openNamelessFile(): number {
  const path = join(tmpdir(), `onceover-${randomUUID()}`);
  const fd = openSync(path, 'wx+', 0o600);
  unlinkSync(path);
  return fd;
}
