import { createCipheriv, createDecipheriv, createHmac, scryptSync } from 'node:crypto';
import { Injectable } from '@nestjs/common';
import { Settings } from '../../platform/settings.js';

/** RFC 3394's key wrap, with its standard initial value. */
const KEY_WRAP = 'id-aes256-wrap';
const KEY_WRAP_IV = Buffer.alloc(8, 0xa6);

const PREFIX = 'oo_';
const WRAPPED_PREFIX = 'wrapped:';

/** The lengths of a key's random part, in hexadecimal and once wrapped. Before it, a test key has `test_`. */
const HEX_LENGTH = 48;
const WRAPPED_LENGTH = 43;

/**
 * Hides the API keys and identifiers in stored admin requests from anyone who has the database but not `ADMIN_TOKEN`.
 * The secret comes from scrypt, so testing guesses of the token against a stored value is slow.
 */
@Injectable()
export class AdminSecret {
  private derived?: Buffer;

  constructor(private readonly settings: Settings) {}

  /** The result has as many characters as the key. */
  wrap(apiKey: string): string {
    const cipher = createCipheriv(KEY_WRAP, this.secret.subarray(0, 32), KEY_WRAP_IV);
    const wrapped = Buffer.concat([cipher.update(apiKey.slice(-HEX_LENGTH), 'hex'), cipher.final()]);
    return WRAPPED_PREFIX + apiKey.slice(PREFIX.length, -HEX_LENGTH) + wrapped.toString('base64url');
  }

  /** Undefined if it was wrapped under another token. */
  unwrap(wrapped: string): string | undefined {
    const decipher = createDecipheriv(KEY_WRAP, this.secret.subarray(0, 32), KEY_WRAP_IV);
    try {
      const bytes = Buffer.from(wrapped.slice(-WRAPPED_LENGTH), 'base64url');
      const kind = wrapped.slice(WRAPPED_PREFIX.length, -WRAPPED_LENGTH);
      return PREFIX + kind + Buffer.concat([decipher.update(bytes), decipher.final()]).toString('hex');
    } catch {
      return undefined;
    }
  }

  /** A keyed digest, so that the value cannot be found by trial without the token. */
  digest(value: unknown): string {
    return createHmac('sha256', this.secret.subarray(32)).update(JSON.stringify(value)).digest('hex');
  }

  private get secret(): Buffer {
    return (this.derived ??= scryptSync(this.settings.adminToken!, 'onceover admin', 64));
  }
}
