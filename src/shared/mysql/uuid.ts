import { randomFillSync } from 'node:crypto';

const UUID_BYTES = 16;

let entropy = Buffer.alloc(0);
let used = 0;

/** The bytes of a version 7 UUID. It starts with the time, so indexes on it grow at their end. */
export function orderedUuid(): Buffer {
  if (used === entropy.length) [entropy, used] = [randomFillSync(Buffer.alloc(256 * UUID_BYTES)), 0];
  const bytes = entropy.subarray(used, (used += UUID_BYTES));
  bytes.writeUIntBE(Date.now(), 0, 6);
  bytes[6] = 0x70 | (bytes[6]! & 0x0f);
  bytes[8] = 0x80 | (bytes[8]! & 0x3f);
  return bytes;
}

/** When `orderedUuid` made it, in milliseconds since 1970. */
export function timeOfUuid(uuid: string): number {
  return parseInt(uuid.slice(0, 8) + uuid.slice(9, 13), 16);
}

export function uuidFromBytes(bytes: Buffer): string {
  const hex = bytes.toString('hex');
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-${hex.slice(12, 16)}-${hex.slice(16, 20)}-${hex.slice(20)}`;
}
