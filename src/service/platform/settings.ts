import { parseEncryptionKey } from '../../shared/encryption/sealer.js';
import { connectionOptions } from '../../shared/mysql/url.js';
import { DAY_MS } from '../../shared/time.js';
import { LOG_LEVELS, type LogLevel } from './observability/log.js';
import { wholeNumberParser } from './whole-number.js';

function retentionDays(text: string): number {
  const days = /^\d*\.?\d+$/.test(text) ? Number(text) : NaN;
  if (!(days >= 0.00001 && days <= 36_500)) throw new Error('must be a number from 0.00001 to 36500');
  return days;
}

function flag(text: string): boolean {
  if (!/^(true|false)$/i.test(text)) throw new Error('must be true or false');
  return text.toLowerCase() === 'true';
}

function token(text: string): string {
  if (!/^[!-~]{16,}$/.test(text))
    throw new Error('must be at least 16 printable ASCII characters, without spaces');
  return text;
}

function currencyCode(text: string): string {
  const code = text.toUpperCase();
  if (!Intl.supportedValuesOf('currency').includes(code))
    throw new Error('must be an ISO 4217 code, such as EUR');
  return code;
}

function logLevel(text: string): LogLevel {
  const level = LOG_LEVELS.find((known) => known === text.toLowerCase());
  if (!level) throw new Error(`must be one of ${LOG_LEVELS.join(', ')}`);
  return level;
}

function noDatabase(): never {
  throw new Error('DATABASE_URL is not set. Set it, or run "onceover dev" for a private local MySQL.');
}

export class Settings {
  readonly database = this.read('DATABASE_URL', connectionOptions) ?? noDatabase();
  readonly host = this.read('HOST', String) ?? '127.0.0.1';
  readonly port = this.read('PORT', wholeNumberParser(0, 65_535)) ?? 3000;
  readonly productsFile = this.read('PRODUCTS_FILE', String);
  readonly leaseMs = this.read('IDEMPOTENCY_LEASE_MS', wholeNumberParser(100, DAY_MS)) ?? 15_000;
  readonly maxInFlight = this.read('IDEMPOTENCY_MAX_IN_FLIGHT', wholeNumberParser(1, 1_000_000));
  readonly retentionMs = Math.round((this.read('IDEMPOTENCY_RETENTION_DAYS', retentionDays) ?? 30) * DAY_MS);
  readonly encryption = {
    encryptionKeys:
      this.read('ENCRYPTION_KEYS', (text) => text.split(/\s*,\s*/).map(parseEncryptionKey)) ?? [],
    requireEncryption: this.read('ENCRYPTION_REQUIRED', flag) ?? false,
  };
  /** Opens the console and the metrics. Both are off without it. */
  readonly operatorToken = this.read('OPERATOR_TOKEN', token);
  /** Opens the admin API. */
  readonly adminToken = this.read('ADMIN_TOKEN', token);
  /** Without it, the currency stays as it is stored. */
  readonly currency = this.read('CURRENCY', currencyCode);
  readonly logLevel = this.read('LOG_LEVEL', logLevel) ?? 'info';
  /**
   * Whether this process looks for unfinished keys and reports them. It is false in a command, because each key is
   * reported only once, and a serving instance should do that.
   */
  readonly watch?: boolean;

  /** Vendors find their secrets in `env`. */
  constructor(readonly env: NodeJS.ProcessEnv) {
    if (this.encryption.requireEncryption && this.encryption.encryptionKeys.length === 0)
      throw new Error('ENCRYPTION_REQUIRED: needs ENCRYPTION_KEYS');
    if (this.adminToken && this.adminToken === this.operatorToken)
      throw new Error('ADMIN_TOKEN: must differ from OPERATOR_TOKEN, which is for reading only');
  }

  private read<T>(name: string, parse: (text: string) => T): T | undefined {
    const text = this.env[name]?.trim();
    try {
      return text ? parse(text) : undefined;
    } catch (error) {
      throw new Error(`${name}: ${(error as Error).message}`, { cause: error });
    }
  }
}

/** Throws naming the first bad setting. An empty one counts as not set. */
export const readSettings = (env: NodeJS.ProcessEnv) => new Settings(env);
