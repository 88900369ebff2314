import { Injectable } from '@nestjs/common';
import { ApiError } from '../../platform/api/api-error.js';
import { viewOfKey } from '../audit/key-view.js';
import { LedgerReader, viewOfEntry } from '../../billing/ledger-reader.js';
import { IdempotencyService, type KeyDetails } from '../../../index.js';
import { AccountList } from './account-list.js';

const MAX_MATCHES = 10;
const MAX_KEY_BYTES = 191;

/** A key as it may be pasted: with space around it, or in the quotes of its header. */
function spellingsOf(typed: string): string[] {
  const trimmed = typed.trim();
  const unquoted = trimmed.replace(/^"(.*)"$/, (_, inside: string) => inside.replace(/\\(.)/g, '$1'));
  const keys = [...new Set([typed, trimmed, unquoted])].filter(
    (key) => key !== '' && key.isWellFormed() && Buffer.byteLength(key) <= MAX_KEY_BYTES,
  );
  if (keys.length === 0)
    throw new ApiError('invalid_request', `key must be text of 1 to ${MAX_KEY_BYTES} bytes`);
  return keys;
}

/** Finds a key in every account. The time that it takes grows with the accounts, not with their keys. */
@Injectable()
export class KeySearch {
  constructor(
    private readonly accounts: AccountList,
    private readonly idempotency: IdempotencyService,
    private readonly ledger: LedgerReader,
  ) {}

  async find(typed: string, accountId?: number) {
    const keys = spellingsOf(typed);
    const found: { account: { id: number; name: string }; details: KeyDetails }[] = [];
    for (const group of await this.accounts.inGroups(accountId)) {
      const asked = group.flatMap((account) => keys.map((key) => ({ account, scope: account.id, key })));
      for (const [index, details] of (await this.idempotency.inspectMany(asked)).entries()) {
        if (details) found.push({ account: asked[index]!.account, details });
      }
      if (found.length > MAX_MATCHES) break;
    }
    const shown = found.slice(0, MAX_MATCHES);
    const entries = await this.ledger.ofExecutions(
      shown.map(({ account, details }) => [account.id, details.executionId]),
    );
    entries.sort((a, b) => a.number - b.number);
    const matches = shown.map(({ account, details }) => ({
      account,
      key: details.key.toString(),
      state: details.state,
      ...viewOfKey(details),
      ledger: entries.filter((entry) => entry.reference === details.executionId).map(viewOfEntry),
    }));
    return { matches, more: found.length > shown.length };
  }
}
