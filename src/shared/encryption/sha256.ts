import { hash } from 'node:crypto';

/** By way of text, because a `Buffer` from the hash itself has memory of its own, which is slow to collect. */
export function sha256(data: string | Uint8Array): Buffer {
  return Buffer.from(hash('sha256', data, 'binary'), 'latin1');
}
