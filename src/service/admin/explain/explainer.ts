import { Injectable } from '@nestjs/common';
import { isUUID } from 'class-validator';
import { IdempotencyService } from '../../../index.js';
import { Database } from '../../../shared/mysql/database.js';
import { Account } from '../../accounts/account.entity.js';
import { LedgerReader } from '../../billing/ledger-reader.js';
import { invalidRequest } from '../../platform/api/api-error.js';
import { withRepository } from '../../platform/repository.js';
import { TimeLimit } from '../time-limit.js';
import { explanationOf, type AccountName, type Explanation } from './explanation.js';

const MAX_MATCHES = 10;
const MAX_KEY_BYTES = 191;
const PAGE_KEYS = 500;

/** Keeps a statement about many accounts far inside its deadline, however many there are. */
const GROUP_SIZE = 200;

export interface Search {
  matches: Explanation[];
  /** More keys match than are shown. */
  more: boolean;
  /** False if time ran out first. Expired uses, and calls that were never charged, may then be missing. */
  complete: boolean;
}

interface Address {
  account: AccountName;
  key: Buffer;
}

/** A key as it may be pasted: with space around it, or in the quotes of its header. */
function spellingsOf(typed: string): Buffer[] {
  const trimmed = typed.trim();
  const unquoted = trimmed.replace(/^"(.*)"$/, (_, inside: string) => inside.replace(/\\(.)/g, '$1'));
  const keys = [...new Set([typed, trimmed, unquoted])].filter(
    (key) => key !== '' && key.isWellFormed() && Buffer.byteLength(key) <= MAX_KEY_BYTES,
  );
  if (keys.length === 0) throw invalidRequest(`key must be text of 1 to ${MAX_KEY_BYTES} bytes`);
  return keys.map((key) => Buffer.from(key));
}

function inGroups<T>(items: readonly T[]): T[][] {
  return Array.from({ length: Math.ceil(items.length / GROUP_SIZE) }, (_, index) =>
    items.slice(index * GROUP_SIZE, (index + 1) * GROUP_SIZE),
  );
}

/** Says what became of a call, for the command, the admin API and the console alike. */
@Injectable()
export class Explainer {
  constructor(
    private readonly database: Database,
    private readonly idempotency: IdempotencyService,
    private readonly ledger: LedgerReader,
  ) {}

  /** Finds an idempotency key or a verification id, in one account or in all. Indexes are tried before scans. */
  async search(typed: string, only?: AccountName, limit = new TimeLimit()): Promise<Search> {
    const keys = spellingsOf(typed);
    const id = keys.map((key) => key.toString().toLowerCase()).find((text) => isUUID(text));
    const accounts = only ? [only] : await this.allAccounts();
    const spelled = accounts.flatMap((account) => keys.map((key) => ({ account, key })));
    const charged = id ? await this.chargedAs(id, accounts) : [];
    const candidates = [...charged, ...(await this.stored(spelled)), ...(charged.length > 0 ? [] : spelled)];

    const matches: Explanation[] = [];
    const seen = new Set<string>();
    for (const [index, { account, key }] of candidates.entries()) {
      const isScan = charged.length === 0 && index >= candidates.length - spelled.length;
      if (matches.length > MAX_MATCHES || (isScan && limit.mustStop())) break;
      const name = `${account.id} ${key.toString('hex')}`;
      if (seen.has(name)) continue;
      seen.add(name);
      const known = index < charged.length ? id : undefined;
      const match = await this.explain({ account, key }, limit, known);
      if (match) matches.push(match);
    }
    const uncharged = id && matches.length === 0 && (await this.storedAs(id, accounts, limit));
    if (uncharged) matches.push(uncharged);
    return {
      matches: matches.slice(0, MAX_MATCHES),
      more: matches.length > MAX_MATCHES,
      complete: !limit.reached,
    };
  }

  /** The entries of the key's present use and of `knownId` come from an index, so no time limit hides them. */
  private async explain(
    { account, key }: Address,
    limit: TimeLimit,
    knownId?: string,
  ): Promise<Explanation | undefined> {
    const details = await this.idempotency.inspect({ scope: account.id, key });
    const ids = [details?.executionId, knownId].filter((id) => id !== undefined);
    const found = [
      ...(await this.ledger.ofExecutions(ids.map((id) => [account.id, id]))),
      ...(await this.ledger.ofKey(account.id, key, limit.mustStop)),
    ];
    const entries = [...new Map(found.map((entry) => [entry.number, entry])).values()];
    entries.sort((a, b) => a.number - b.number);
    return details || entries.length > 0 ? explanationOf(account, key, details, entries) : undefined;
  }

  private allAccounts(): Promise<AccountName[]> {
    return withRepository(this.database, Account, (accounts) =>
      accounts.find({ select: { id: true, name: true }, order: { id: 'ASC' } }),
    );
  }

  private async stored(addresses: Address[]): Promise<Address[]> {
    const found: Address[] = [];
    for (const group of inGroups(addresses)) {
      const details = await this.idempotency.inspectMany(
        group.map(({ account, key }) => ({ scope: account.id, key })),
      );
      found.push(...group.filter((_, index) => details[index]));
    }
    return found;
  }

  private async chargedAs(id: string, accounts: AccountName[]): Promise<Address[]> {
    for (const group of inGroups(accounts)) {
      const [entry] = await this.ledger.ofExecutions(group.map((account) => [account.id, id]));
      const account = group.find((each) => each.id === entry?.accountId);
      if (account && entry?.idempotencyKey) return [{ account, key: entry.idempotencyKey }];
    }
    return [];
  }

  /** A call that was not charged is in no index, so this reads the accounts' keys. */
  private async storedAs(
    id: string,
    accounts: AccountName[],
    limit: TimeLimit,
  ): Promise<Explanation | undefined> {
    const scope = accounts.length === 1 ? accounts[0]!.id : undefined;
    let cursor: string | undefined;
    do {
      const page = await this.idempotency.list({ scope, cursor, limit: PAGE_KEYS });
      const found = page.keys.find(({ executionId }) => executionId === id);
      const account = found && accounts.find((each) => String(each.id) === found.scope);
      if (account) return this.explain({ account, key: Buffer.from(found.key) }, limit);
      cursor = page.cursor;
    } while (cursor && !limit.mustStop());
    return undefined;
  }
}
