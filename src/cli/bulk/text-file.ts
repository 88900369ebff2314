import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { getBOMEncoding, normalizeEncoding, TextDecoder } from '@exodus/bytes/encoding.js';
import type { InputFile } from './table.js';

export type TextFile = InputFile & { encoding: string };

export async function openTextFile(file: InputFile, label: string | undefined): Promise<TextFile> {
  const named = label === undefined ? undefined : normalizeEncoding(label);
  if (named === null) {
    throw new Error(`--encoding ${label} is not known. Examples: utf-8, windows-1250, shift_jis, macintosh.`);
  }
  const stated = getBOMEncoding(await buffer(createReadStream(file.path, { end: 2 }))) ?? named;
  return { ...file, encoding: stated ?? ((await isUtf8(file)) ? 'utf-8' : 'windows-1252') };
}

async function isUtf8(file: InputFile): Promise<boolean> {
  try {
    for await (const _text of readText({ ...file, encoding: 'utf-8' }));
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).syscall) throw error;
    return false;
  }
}

/** The file's text, without its byte-order mark. Bytes that the encoding does not have are an error. */
export async function* readText({ path, encoding, assertUnchanged }: TextFile): AsyncGenerator<string> {
  const decoder = new TextDecoder(encoding, { fatal: true });
  const decode = (bytes?: Buffer) => {
    try {
      return decoder.decode(bytes, { stream: bytes !== undefined });
    } catch {
      throw new Error(
        `${path} has bytes that are not ${encoding} text. Save it again as "CSV UTF-8", or pass --encoding.`,
      );
    }
  };
  for await (const bytes of createReadStream(path, { highWaterMark: 16 * 1024 })) {
    // If the file has been saved meanwhile, reading on would give rows that nobody approved, or half of an old row
    // joined to half of a new one.
    assertUnchanged();
    yield decode(bytes as Buffer);
  }
  assertUnchanged();
  yield decode();
}
