import { isAscii } from 'node:buffer';
import { execFileSync } from 'node:child_process';
import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { getBOMEncoding, normalizeEncoding, TextDecoder } from '@exodus/bytes/encoding.js';
import { BulkError } from './bulk-error.js';

export interface TextFile {
  path: string;
  encoding: string;
}

const DETECTOR = fileURLToPath(new URL('./detect-encoding.js', import.meta.url));
const SAMPLE_BYTES = 16 * 1024;

export async function openTextFile(path: string, label: string | undefined): Promise<TextFile> {
  if (label !== undefined && !normalizeEncoding(label)) {
    throw new BulkError(
      `--encoding ${label} is not known. Examples: utf-8, windows-1250, shift_jis, macintosh.`,
    );
  }
  const stated = getBOMEncoding(await buffer(createReadStream(path, { end: 2 }))) ?? label;
  const encoding = normalizeEncoding(stated ?? (await detectEncoding(path)));
  if (!encoding) throw notText(path);
  return { path, encoding };
}

async function detectEncoding(path: string): Promise<string> {
  // What the user preloads into Node may print too.
  const env = { ...process.env, NODE_OPTIONS: '' };
  return execFileSync(process.execPath, [DETECTOR], { input: await sample(path), env, encoding: 'utf8' });
}

/** Starts at the first byte that is not ASCII, since those before it are the same in both encodings. */
async function sample(path: string): Promise<Buffer> {
  let start = 0;
  for await (const bytes of createReadStream(path) as AsyncIterable<Buffer>) {
    if (isAscii(bytes)) start += bytes.length;
    else {
      start += bytes.findIndex((byte) => byte > 0x7f);
      break;
    }
  }
  return buffer(createReadStream(path, { start, end: start + SAMPLE_BYTES }));
}

export function notText(path: string): BulkError {
  return new BulkError(
    `${path} is not text, or is UTF-16 with no byte-order mark. Save it as "CSV UTF-8", or pass --encoding utf-16le.`,
  );
}

/** The file's text, without its byte-order mark. Bytes that the encoding does not have are an error. */
export async function* readText({ path, encoding }: TextFile): AsyncGenerator<string> {
  const decoder = new TextDecoder(encoding, { fatal: true });
  const decode = (bytes?: Buffer) => {
    try {
      return decoder.decode(bytes, { stream: bytes !== undefined });
    } catch {
      throw new BulkError(
        `${path} has bytes that are not ${encoding} text. Save it again as "CSV UTF-8", or pass --encoding.`,
      );
    }
  };
  for await (const bytes of createReadStream(path, { highWaterMark: 16 * 1024 }))
    yield decode(bytes as Buffer);
  yield decode();
}
