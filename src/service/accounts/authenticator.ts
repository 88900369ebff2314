import { Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { Batcher } from '../../shared/mysql/batcher.js';
import { Database } from '../../shared/mysql/database.js';
import { sql } from '../../shared/mysql/sql.js';
import { hashApiKey, isTestKey } from './api-key.js';
import { IS_ACTIVE } from './api-key.entity.js';

/** How long an instance goes on trusting a key that has been revoked, or an account that is suspended. */
const CACHE_TTL_MS = 3000;

/** Who sent a request. */
export interface Caller {
  accountId: number;
  apiKeyId: number;
  suspended: boolean;
  isTest: boolean;
  /** The scope of its idempotency keys. Test keys have their own, so they share none with live ones. */
  scope: string;
}

type KeyRow = Pick<Caller, 'accountId' | 'apiKeyId'> & { hash: Buffer; suspended: number };

/**
 * No account has this id. The `call_notes` rows of test calls are stored under it, so that a search never mistakes a
 * test call for a live call with the same idempotency key.
 */
export const NO_ACCOUNT = 0;

/** The account id under which a caller's ledger, usage and call notes are stored. */
export function booksOf({ isTest, accountId }: Caller): number {
  return isTest ? NO_ACCOUNT : accountId;
}

export function isCallerScope(scope: string): boolean {
  return /^(?:test:)?\d{1,15}$/.test(scope);
}

/** Finds the account of an API key. Unknown keys have their own cache, so a flood cannot evict good ones. */
@Injectable()
export class Authenticator {
  private readonly known = new LRUCache<string, Caller>({ max: 50_000, ttl: CACHE_TTL_MS });
  private readonly unknown = new LRUCache<string, true>({ max: 1000, ttl: CACHE_TTL_MS });
  private readonly lookups = new Batcher({ name: 'api_key', run: (keys: string[]) => this.lookUp(keys) });

  constructor(private readonly database: Database) {}

  authenticate(key: string): Caller | undefined | Promise<Caller | undefined> {
    return this.known.get(key) ?? (this.unknown.has(key) ? undefined : this.lookups.submit(key));
  }

  private async lookUp(keys: string[]): Promise<(Caller | undefined)[]> {
    const start = performance.now();
    const hashes = keys.map(hashApiKey);
    const rows = await this.database.rows<KeyRow>(sql`
      SELECT k.hash, k.id apiKeyId, a.id accountId, a.suspended FROM api_keys k JOIN accounts a ON a.id=k.account_id
      WHERE k.hash IN (${hashes}) AND ${IS_ACTIVE}`);
    const found = new Map(rows.map((row) => [row.hash.toString('hex'), row]));
    return keys.map((key, index) => {
      const row = found.get(hashes[index]!.toString('hex'));
      if (!row) return void this.unknown.set(key, true);
      const { accountId, apiKeyId, suspended } = row;
      const isTest = isTestKey(key);
      const scope = `${isTest ? 'test:' : ''}${accountId}`;
      const caller = { accountId, apiKeyId, suspended: suspended === 1, isTest, scope };
      this.known.set(key, caller, { start });
      return caller;
    });
  }
}
