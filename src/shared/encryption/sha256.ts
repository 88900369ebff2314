import { hash } from 'node:crypto';

/** Goes through a string to get a pooled `Buffer`. The one that `hash` returns is slow to garbage-collect. */
export function sha256(data: string | Uint8Array): Buffer {
  return Buffer.from(hash('sha256', data, 'binary'), 'latin1');
}
