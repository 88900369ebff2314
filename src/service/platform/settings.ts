import { parseEncryptionKey } from '../../shared/encryption/sealer.js';
import type { MysqlOptions } from '../../shared/mysql/sibling.js';
import { connectionOptions } from '../../shared/mysql/url.js';
import { DAY_MS } from '../../shared/time.js';
import { LOG_LEVELS, type LogLevel } from './observability/log.js';
import { wholeNumberParser } from './whole-number.js';

/** A class, so that it can be injected. */
export abstract class Settings {
  abstract readonly database: MysqlOptions;
  abstract readonly host: string;
  abstract readonly port: number;
  abstract readonly productsFile: string | undefined;
  abstract readonly leaseMs: number;
  abstract readonly maxInFlight: number | undefined;
  abstract readonly retentionMs: number;
  abstract readonly encryption: { encryptionKeys: Buffer[]; requireEncryption: boolean };
  /** Opens the console and the metrics. Both are off without it. */
  abstract readonly operatorToken: string | undefined;
  /** Opens the admin API. */
  abstract readonly adminToken: string | undefined;
  /** Without it, the currency stays as it is stored. */
  abstract readonly currency: string | undefined;
  abstract readonly logLevel: LogLevel;
  /** False in a command. An unfinished key is reported only once, and a serving instance should do it. */
  abstract readonly watch?: boolean;
  /** Where vendors find their secrets. */
  abstract readonly env: NodeJS.ProcessEnv;
}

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

/** Throws naming the first bad setting. An empty one counts as not set. */
export function readSettings(env: NodeJS.ProcessEnv): Settings {
  const read = <T>(name: string, parse: (text: string) => T): T | undefined => {
    const text = env[name]?.trim();
    try {
      return text ? parse(text) : undefined;
    } catch (error) {
      throw new Error(`${name}: ${(error as Error).message}`, { cause: error });
    }
  };

  const database = read('DATABASE_URL', connectionOptions);
  if (!database)
    throw new Error('DATABASE_URL is not set. Set it, or run "onceover dev" for a private local MySQL.');
  const encryptionKeys =
    read('ENCRYPTION_KEYS', (text) => text.split(/\s*,\s*/).map(parseEncryptionKey)) ?? [];
  const requireEncryption = read('ENCRYPTION_REQUIRED', flag) ?? false;
  if (requireEncryption && encryptionKeys.length === 0)
    throw new Error('ENCRYPTION_REQUIRED: needs ENCRYPTION_KEYS');
  const [operatorToken, adminToken] = [read('OPERATOR_TOKEN', token), read('ADMIN_TOKEN', token)];
  if (adminToken && adminToken === operatorToken)
    throw new Error('ADMIN_TOKEN: must differ from OPERATOR_TOKEN, which is for reading only');
  return {
    database,
    host: read('HOST', String) ?? '127.0.0.1',
    port: read('PORT', wholeNumberParser(0, 65_535)) ?? 3000,
    productsFile: read('PRODUCTS_FILE', String),
    leaseMs: read('IDEMPOTENCY_LEASE_MS', wholeNumberParser(100, DAY_MS)) ?? 15_000,
    maxInFlight: read('IDEMPOTENCY_MAX_IN_FLIGHT', wholeNumberParser(1, 1_000_000)),
    retentionMs: Math.round((read('IDEMPOTENCY_RETENTION_DAYS', retentionDays) ?? 30) * DAY_MS),
    encryption: { encryptionKeys, requireEncryption },
    operatorToken,
    adminToken,
    currency: read('CURRENCY', currencyCode),
    logLevel: read('LOG_LEVEL', logLevel) ?? 'info',
    env,
  };
}
