import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { getBOMEncoding, normalizeEncoding, TextDecoder } from '@exodus/bytes/encoding.js';
import { BulkError } from './bulk-error.js';

export interface TextFile {
  path: string;
  encoding: string;
  /** Nothing said what the encoding is, and it is not UTF-8. */
  assumed: boolean;
}

/** Zip holds .xlsx, .ods and .numbers; the other container holds .xls. */
const WORKBOOK = /^(504b0304|d0cf11e0)/;

export async function openTextFile(path: string, label: string | undefined): Promise<TextFile> {
  if (!(await stat(path)).isFile()) {
    throw new BulkError(`${path} is not a file. The job reads its input twice, so save it as one first.`);
  }
  const head = await buffer(createReadStream(path, { end: 3 }));
  if (WORKBOOK.test(head.toString('hex'))) {
    throw new BulkError(`${path} is a workbook or an archive, not a CSV. Save the sheet as "CSV UTF-8".`);
  }
  if (label !== undefined && !normalizeEncoding(label)) {
    throw new BulkError(
      `--encoding ${label} is not known. Examples: utf-8, windows-1250, shift_jis, macintosh.`,
    );
  }
  const stated = getBOMEncoding(head) ?? label;
  const assumed = stated === undefined && !(await isUtf8(path));
  return { path, encoding: stated ?? (assumed ? 'windows-1252' : 'utf-8'), assumed };
}

async function isUtf8(path: string): Promise<boolean> {
  try {
    for await (const _ of readText({ path, encoding: 'utf-8' }));
    return true;
  } catch (error) {
    if (error instanceof BulkError) return false;
    throw error;
  }
}

/** The file's text, without its byte-order mark. Bytes that the encoding does not have are an error. */
export async function* readText({ path, encoding }: Omit<TextFile, 'assumed'>): AsyncGenerator<string> {
  const decoder = new TextDecoder(encoding, { fatal: true });
  const decode = (bytes?: Buffer) => {
    try {
      return decoder.decode(bytes, { stream: bytes !== undefined });
    } catch {
      throw new BulkError(`${path} has bytes that are not ${encoding} text. Save it again as "CSV UTF-8".`);
    }
  };
  for await (const bytes of createReadStream(path, { highWaterMark: 16 * 1024 }))
    yield decode(bytes as Buffer);
  yield decode();
}
