import { Injectable } from '@nestjs/common';
import { datetime, sql } from '../../../shared/mysql/sql.js';
import { AccountsService } from '../../accounts/accounts.service.js';
import type { ApiKey } from '../../accounts/api-key.entity.js';
import { hashApiKey, newApiKey } from '../../accounts/api-key.js';
import { ApiKeysService } from '../../accounts/api-keys.service.js';
import { ApiError } from '../../platform/api/api-error.js';
import { databaseTimeMs } from '../database-time.js';
import type { ApiKeyDto, IssuedKeyDto, RotatedKeyDto } from '../dto/key.dto.js';
import { OperatorLog, type Actor, type OperatorSession } from '../log/operator-log.js';

export interface NewKey {
  name?: string | null;
  test?: boolean;
}

/** Resolves to the key, of which only a hash is stored. */
export async function issueKey(
  session: OperatorSession,
  accountId: number,
  { name, test }: NewKey = {},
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
  const endMs = (await databaseTimeMs(session)) + graceMs;
  await session.change('revoke_key', key.accountId, {
    hash: key.hash.toString('hex'),
    ends_with: key.hint,
    from: new Date(endMs).toISOString(),
  });
}

/** Locks the key's row, and throws if it has been rotated or revoked since `key` was read. */
async function lockUnchanged(session: OperatorSession, { hash, revokedAt }: ApiKey): Promise<void> {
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

/** Each method takes a key's id, or the key itself. */
@Injectable()
export class KeyActions {
  constructor(
    private readonly accounts: AccountsService,
    private readonly keys: ApiKeysService,
    private readonly log: OperatorLog,
  ) {}

  async list(account: string): Promise<ApiKeyDto[]> {
    return (await this.keys.list((await this.accounts.find(account)).id)).map(viewOf);
  }

  async issue(actor: Actor, account: string, key?: NewKey): Promise<IssuedKeyDto> {
    const { id } = await this.accounts.find(account);
    const apiKey = await this.log.transaction(actor, (session) => issueKey(session, id, key));
    return { ...(await this.show(apiKey)), api_key: apiKey };
  }

  /** Issues a key of the same name and kind in place of the old one, which works for `graceMs` more. */
  async rotate(actor: Actor, key: string, graceMs: number): Promise<RotatedKeyDto> {
    const old = await this.keys.find(key);
    if (!old.active)
      throw new ApiError('api_key_revoked', 'That API key is revoked already. Issue a new one.');
    const apiKey = await this.log.transaction(actor, async (session) => {
      await lockUnchanged(session, old);
      const issued = await issueKey(session, old.accountId, old);
      await revokeAfter(session, old, graceMs);
      return issued;
    });
    return { ...(await this.show(apiKey)), api_key: apiKey, replaces: await this.show(key) };
  }

  async revoke(actor: Actor, key: string): Promise<ApiKeyDto> {
    const found = await this.keys.find(key);
    if (found.active) await this.log.transaction(actor, (session) => revokeAfter(session, found, 0));
    return this.show(key);
  }

  private async show(key: string) {
    return viewOf(await this.keys.find(key));
  }
}
