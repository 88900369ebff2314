import { createCipheriv, createDecipheriv, createHmac, randomBytes } from 'node:crypto';

/** 32 bytes, or their base64 or hexadecimal form. */
export type EncryptionKey = string | Uint8Array;

type Context = readonly (Buffer | string)[];

// The first byte of every stored value names its format.
const PLAIN = 0;
const AES_256_GCM = 1;

const KEY_ID_END = 1 + 4;
const NONCE_END = KEY_ID_END + 12;
const TAG_END = NONCE_END + 16;
const PLAIN_PREFIX = Buffer.of(PLAIN);

// A keyed hash is as long as a SHA-256: this prefix, the key's id and 20 bytes of an HMAC.
export const KEYED_HASH_PREFIX = Buffer.from('\0keyed\0\x01', 'latin1');
const HASH_BYTES = 32;

const MISSING_KEY = 'it was encrypted with a key that is not configured';
const NOT_ENCRYPTED = 'it is not encrypted, and encryption is required';

interface Key {
  id: Buffer;
  secret: Buffer;
  hashPrefix: Buffer;
}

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

function derive(key: Buffer, context: Context): Buffer {
  const hmac = createHmac('sha256', key);
  for (const part of context) hmac.update(`${Buffer.byteLength(part)}:`).update(part);
  return hmac.digest();
}

function keyedHash({ secret, hashPrefix }: Key, hash: Buffer, context: Context): Buffer {
  return Buffer.concat([hashPrefix, derive(secret, [...context, hash])], HASH_BYTES);
}

function startsWith(bytes: Buffer, prefix: Buffer): boolean {
  return prefix.compare(bytes, 0, prefix.length) === 0;
}

/**
 * Turns values and hashes into what is stored, and back. The first key encrypts, and every key decrypts.
 *
 * Each record is encrypted under a key derived from its `context`. A value copied to another record
 * does not open, and no key meets enough random nonces for two to collide.
 */
export class Sealer {
  private readonly keys: Key[];
  private readonly required: boolean;

  /** With `requireEncryption`, plain values and unkeyed hashes are refused. */
  constructor(keys: readonly EncryptionKey[] = [], { requireEncryption = false } = {}) {
    this.keys = keys.map(parseEncryptionKey).map((secret) => {
      const id = derive(secret, ['key id']).subarray(0, KEY_ID_END - 1);
      return { id, secret, hashPrefix: Buffer.concat([KEYED_HASH_PREFIX, id]) };
    });
    this.required = requireEncryption;
    if (requireEncryption && keys.length === 0) throw new Error('requireEncryption needs encryptionKeys');
  }

  /** How the hashes under each key begin. */
  get hashPrefixes(): Buffer[] {
    return this.keys.map((key) => key.hashPrefix);
  }

  /** The form in which to store a SHA-256, from which a short input could otherwise be found by trial. */
  sealHash(hash: Buffer, context: Context): Buffer {
    const [key] = this.keys;
    return key ? keyedHash(key, hash, context) : hash;
  }

  /** Every form in which a hash may have been stored: under each key, and then as it is. */
  formsOfHash(hash: Buffer, context: Context): Buffer[] {
    return [...this.keys.map((key) => keyedHash(key, hash, context)), hash];
  }

  /** Whether `stored` is a form of `hash`. Throws if that cannot be told, or if its form is refused. */
  matchesHash(stored: Buffer, hash: Buffer, context: Context): boolean {
    if (!this.required && stored.equals(hash)) return true;
    if (!startsWith(stored, KEYED_HASH_PREFIX)) {
      if (this.required) throw new Error(NOT_ENCRYPTED);
      return false;
    }
    const key = this.keys.find(({ hashPrefix }) => startsWith(stored, hashPrefix));
    if (!key) throw new Error(MISSING_KEY);
    return stored.equals(keyedHash(key, hash, context));
  }

  seal(parts: readonly Buffer[], context: Context): Buffer {
    const [key] = this.keys;
    if (!key) return Buffer.concat([PLAIN_PREFIX, ...parts]);
    const nonce = randomBytes(NONCE_END - KEY_ID_END);
    const cipher = createCipheriv('aes-256-gcm', derive(key.secret, context), nonce);
    const encrypted = [...parts.map((part) => cipher.update(part)), cipher.final()];
    return Buffer.concat([Buffer.of(AES_256_GCM), key.id, nonce, cipher.getAuthTag(), ...encrypted]);
  }

  /** Values stored before encryption was turned on still open, unless it is required. */
  open(stored: Buffer, context: Context): Buffer {
    if (stored[0] === PLAIN && this.required) throw new Error(NOT_ENCRYPTED);
    if (stored[0] === PLAIN) return stored.subarray(1);
    if (stored[0] !== AES_256_GCM) throw new Error('it has a format that this release does not know');
    const key = this.keys.find(({ id }) => id.equals(stored.subarray(1, KEY_ID_END)));
    if (!key) throw new Error(MISSING_KEY);
    const nonce = stored.subarray(KEY_ID_END, NONCE_END);
    const decipher = createDecipheriv('aes-256-gcm', derive(key.secret, context), nonce, {
      authTagLength: 16,
    });
    decipher.setAuthTag(stored.subarray(NONCE_END, TAG_END));
    return Buffer.concat([decipher.update(stored.subarray(TAG_END)), decipher.final()]);
  }
}
