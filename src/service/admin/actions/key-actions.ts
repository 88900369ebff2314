import { Injectable } from '@nestjs/common';
import type { FindOptionsWhere } from 'typeorm';
import { Database } from '../../../shared/mysql/database.js';
import { datetime, MAX_SKEW_MS, sql } from '../../../shared/mysql/sql.js';
import { isId, parseText } from '../../accounts/account-name.js';
import { AccountsService } from '../../accounts/accounts.service.js';
import { ApiKey } from '../../accounts/api-key.entity.js';
import { API_KEY_PATTERN, hashApiKey, newApiKey } from '../../accounts/api-key.js';
import { ApiError, invalidRequest, parsed } from '../../platform/api/api-error.js';
import { withRepository } from '../../platform/repository.js';
import { databaseTimeMs } from '../database-time.js';
import type { ApiKeyDto, IssuedKeyDto, NewKeyDto, RotatedKeyDto } from '../dto/key.dto.js';
import { OperatorLog, type Actor, type OperatorSession } from '../log/operator-log.js';

/** Resolves to the key, of which only a hash is stored. */
export async function issueKey(
  session: OperatorSession,
  accountId: number,
  { name, test }: Partial<ApiKey> = {},
): Promise<string> {
  const apiKey = newApiKey(test);
  await session.change('issue_key', accountId, {
    hash: hashApiKey(apiKey).toString('hex'),
    ends_with: apiKey.slice(-4),
    name: name ?? undefined,
    test: test || undefined,
  });
  return apiKey;
}

async function revokeAfter(session: OperatorSession, key: ApiKey, graceMs: number): Promise<void> {
  // With no grace, the time is set back, so that it has passed on a node whose clock is behind too.
  const endMs = (await databaseTimeMs(session)) + (graceMs || -MAX_SKEW_MS);
  await session.change('revoke_key', key.accountId, {
    hash: key.hash.toString('hex'),
    ends_with: key.hint,
    from: new Date(endMs).toISOString(),
  });
}

/** Throws if the key has been rotated or revoked since `key` was read. */
async function assertUnchanged(session: OperatorSession, { hash, revokedAt }: ApiKey): Promise<void> {
  const asRead = revokedAt && datetime(revokedAt.getTime());
  const rows = await session.rows(
    sql`SELECT 1 FROM api_keys WHERE hash=${hash} AND revoked_at<=>${asRead} FOR UPDATE`,
  );
  if (rows.length === 0)
    throw new ApiError('api_key_revoked', 'Another request has just rotated or revoked that API key.');
}

function viewOf({ id, accountId, name, test, hint, active, createdAt, revokedAt }: ApiKey) {
  return {
    id: String(id),
    account: String(accountId),
    name,
    test,
    ends_with: hint,
    status: active ? (revokedAt ? 'expiring' : 'active') : 'revoked',
    created_at: createdAt.toISOString(),
    revoked_at: revokedAt?.toISOString() ?? null,
  } as const;
}

/** Each method takes a key's id, or the key itself, since whoever finds a leaked key has nothing else. */
@Injectable()
export class KeyActions {
  constructor(
    private readonly accounts: AccountsService,
    private readonly database: Database,
    private readonly log: OperatorLog,
  ) {}

  async list(account: string): Promise<ApiKeyDto[]> {
    const { id } = await this.accounts.find(account);
    return (await this.select({ accountId: id })).map(viewOf);
  }

  async issue(actor: Actor, account: string, { name, test }: NewKeyDto = {}): Promise<IssuedKeyDto> {
    const key = { name: name === undefined ? null : parsed('name', parseText, name), test };
    const { id } = await this.accounts.find(account);
    const apiKey = await this.log.transaction(actor, id, (session) => issueKey(session, id, key));
    return { ...(await this.show(apiKey)), api_key: apiKey };
  }

  /** Issues a key of the same name and kind in place of the old one, which works for `graceMs` more. */
  async rotate(actor: Actor, key: string, graceMs: number): Promise<RotatedKeyDto> {
    const old = await this.find(key);
    if (!old.active)
      throw new ApiError('api_key_revoked', 'That API key is revoked already. Issue a new one.');
    const apiKey = await this.log.transaction(actor, old.accountId, async (session) => {
      await assertUnchanged(session, old);
      const issued = await issueKey(session, old.accountId, old);
      await revokeAfter(session, old, graceMs);
      return issued;
    });
    return { ...(await this.show(apiKey)), api_key: apiKey, replaces: await this.show(key) };
  }

  async revoke(actor: Actor, key: string): Promise<ApiKeyDto> {
    const found = await this.find(key);
    if (found.active) await this.log.transaction(actor, null, (session) => revokeAfter(session, found, 0));
    return this.show(key);
  }

  private async show(key: string) {
    return viewOf(await this.find(key));
  }

  private async find(idOrKey: string): Promise<ApiKey> {
    const text = idOrKey.trim();
    if (!isId(text) && !API_KEY_PATTERN.test(text))
      throw invalidRequest(
        "Name the API key by its id in the account's list of keys, or give the whole key.",
      );
    const [key] = await this.select(isId(text) ? { id: Number(text) } : { hash: hashApiKey(text) });
    if (!key) throw new ApiError('not_found', 'There is no such API key.');
    return key;
  }

  private select(where: FindOptionsWhere<ApiKey>): Promise<ApiKey[]> {
    return withRepository(this.database, ApiKey, (keys) => keys.find({ where, order: { id: 'ASC' } }));
  }
}
