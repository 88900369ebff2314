import { createCipheriv, createDecipheriv, createHmac, randomBytes } from 'node:crypto';

/** 32 bytes, or their base64 or hexadecimal form. */
export type EncryptionKey = string | Uint8Array;

// The first byte of every stored value names its format.
const PLAIN = 0;
const AES_256_GCM = 1;

const KEY_ID_END = 1 + 4;
const NONCE_END = KEY_ID_END + 12;
const TAG_END = NONCE_END + 16;
const PLAIN_PREFIX = Buffer.of(PLAIN);

export function parseEncryptionKey(key: EncryptionKey): Buffer {
  if (typeof key !== 'string') {
    if (key?.length === 32) return Buffer.from(key);
  } else if (/^[\da-f]{64}$/i.test(key)) {
    return Buffer.from(key, 'hex');
  } else if (/^[\w+/-]{43}=?$/.test(key)) {
    return Buffer.from(key, 'base64');
  }
  throw new Error(
    'An encryption key must be 32 bytes in base64 or hex. Make one with: openssl rand -base64 32',
  );
}

function derive(key: Buffer, context: readonly (Buffer | string)[]): Buffer {
  const hmac = createHmac('sha256', key);
  for (const part of context) hmac.update(`${Buffer.byteLength(part)}:`).update(part);
  return hmac.digest();
}

/**
 * Turns values into what is stored, and back. The first key encrypts, and every key decrypts.
 *
 * Each record is encrypted under a key derived from its `context`. A value copied to another record
 * does not open, and no key meets enough random nonces for two to collide.
 */
export class Sealer {
  private readonly keys: { id: Buffer; secret: Buffer }[];

  constructor(keys: readonly EncryptionKey[] = []) {
    this.keys = keys
      .map(parseEncryptionKey)
      .map((secret) => ({ id: derive(secret, ['key id']).subarray(0, KEY_ID_END - 1), secret }));
  }

  seal(parts: readonly Buffer[], context: readonly (Buffer | string)[]): Buffer {
    const [key] = this.keys;
    if (!key) return Buffer.concat([PLAIN_PREFIX, ...parts]);
    const nonce = randomBytes(NONCE_END - KEY_ID_END);
    const cipher = createCipheriv('aes-256-gcm', derive(key.secret, context), nonce);
    const encrypted = [...parts.map((part) => cipher.update(part)), cipher.final()];
    return Buffer.concat([Buffer.of(AES_256_GCM), key.id, nonce, cipher.getAuthTag(), ...encrypted]);
  }

  /** Values stored before encryption was turned on still open. */
  open(stored: Buffer, context: readonly (Buffer | string)[]): Buffer {
    if (stored[0] === PLAIN) return stored.subarray(1);
    if (stored[0] !== AES_256_GCM) throw new Error('it has a format that this release does not know');
    const key = this.keys.find(({ id }) => id.equals(stored.subarray(1, KEY_ID_END)));
    if (!key) throw new Error('it was encrypted with a key that is not configured');
    const nonce = stored.subarray(KEY_ID_END, NONCE_END);
    const decipher = createDecipheriv('aes-256-gcm', derive(key.secret, context), nonce, {
      authTagLength: 16,
    });
    decipher.setAuthTag(stored.subarray(NONCE_END, TAG_END));
    return Buffer.concat([decipher.update(stored.subarray(TAG_END)), decipher.final()]);
  }
}
