import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';

export async function digestOf(path: string): Promise<string> {
  const hash = createHash('sha256');
  for await (const bytes of createReadStream(path)) hash.update(bytes as Buffer);
  return hash.digest('hex');
}

export function ifFound<T>(lookup: Promise<T>): Promise<T | undefined> {
  return lookup.catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ENOENT') throw error;
    return undefined;
  });
}

/** Where a file is written before it takes its name. */
export function draftPath(path: string): string {
  return `${path}.onceover-draft`;
}
