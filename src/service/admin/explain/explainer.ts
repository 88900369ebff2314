import { Injectable } from '@nestjs/common';
import { isUUID } from 'class-validator';
import { IdempotencyService } from '../../../index.js';
import { Database } from '../../../shared/mysql/database.js';
import { sql } from '../../../shared/mysql/sql.js';
import { AccountsService } from '../../accounts/accounts.service.js';
import { Currency } from '../../billing/currency.js';
import { LedgerReader } from '../../billing/ledger-reader.js';
import { invalidRequest } from '../../platform/api/api-error.js';
import { mentions, PAGE_KEYS } from '../../verification/stored-verification.js';
import { inGroups } from '../in-groups.js';
import { TimeLimit } from '../time-limit.js';
import { explanationOf, type AccountName, type Explanation } from './explanation.js';

const MAX_MATCHES = 10;
const MAX_KEY_BYTES = 191;

/** Ledgers of up to this many entries are searched together, a group of accounts in one statement. */
const SHORT_LEDGER = 500;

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
export function spellingsOf(typed: string): Buffer[] {
  const trimmed = typed.trim();
  const unquoted = trimmed.replace(/^"(.*)"$/, (_, inside: string) => inside.replace(/\\(.)/g, '$1'));
  const keys = [...new Set([typed, trimmed, unquoted])].filter(
    (key) => key !== '' && key.isWellFormed() && Buffer.byteLength(key) <= MAX_KEY_BYTES,
  );
  if (keys.length === 0) throw invalidRequest(`key must be text of 1 to ${MAX_KEY_BYTES} bytes`);
  return keys.map((key) => Buffer.from(key));
}

/** Says what became of a call, for the command, the admin API and the console alike. */
@Injectable()
export class Explainer {
  constructor(
    private readonly accounts: AccountsService,
    private readonly currency: Currency,
    private readonly database: Database,
    private readonly idempotency: IdempotencyService,
    private readonly ledger: LedgerReader,
  ) {}

  /** Finds an idempotency key or a verification id, in one account or in all. Indexes are tried before scans. */
  async search(typed: string, only?: AccountName, limit = new TimeLimit()): Promise<Search> {
    const keys = spellingsOf(typed);
    const id = keys.map((key) => key.toString().toLowerCase()).find((text) => isUUID(text));
    const accounts = await this.accountsOf(only);
    const spelled = accounts.flatMap((account) => keys.map((key) => ({ account, key })));
    const stored = await this.stored(spelled);
    const matches: Explanation[] = [];
    const add = (match: Explanation | undefined) => match && matches.push(match);

    const charged = id ? await this.chargedAs(id, accounts, limit) : undefined;
    add(charged);
    const unstored = charged ? [] : spelled.filter((each) => !stored.has(each));
    for await (const address of this.candidates(stored, unstored, limit)) {
      add(await this.explain(address, limit));
      if (matches.length > MAX_MATCHES) break;
    }
    if (id && matches.length === 0) add(await this.storedAs(id, accounts, limit));
    return {
      matches: matches.slice(0, MAX_MATCHES),
      more: matches.length > MAX_MATCHES,
      complete: !limit.reached,
    };
  }

  /**
   * A person's stored calls, each without its key's earlier uses. Nothing indexes identifiers, so this reads
   * every key. If time runs out, `cursor` says where to go on.
   */
  async searchIdentifier(
    forms: readonly string[],
    { only, cursor }: { only?: AccountName; cursor?: string },
    limit = new TimeLimit(),
  ): Promise<{ matches: Explanation[]; unreadable: number; cursor?: string }> {
    const accounts = new Map((await this.accountsOf(only)).map((account) => [String(account.id), account]));
    const matches: Explanation[] = [];
    let unreadable = 0;
    do {
      const page = await this.idempotency.list({ scope: only?.id, cursor, limit: PAGE_KEYS });
      unreadable += page.keys.filter((key) => key.unreadable).length;
      for (const details of page.keys) {
        const account = accounts.get(details.scope);
        if (!account || !mentions(details, forms)) continue;
        const entries = await this.ledger.ofExecutions([[account.id, details.executionId]]);
        matches.push(explanationOf(account, Buffer.from(details.key), details, entries, this.currency));
      }
      cursor = page.cursor;
    } while (cursor && !limit.mustStop());
    return { matches, unreadable, cursor };
  }

  /** The entries of the key's present use and of `knownId` come from an index, so no time limit hides them. */
  private async explain(
    { account, key }: Address,
    limit: TimeLimit,
    knownId?: string,
  ): Promise<Explanation | undefined> {
    const details = await this.idempotency.inspect({ scope: account.id, key });
    const ids = [details?.executionId, knownId].filter((id) => id !== undefined);
    const entries = [
      ...(await this.ledger.ofExecutions(ids.map((id) => [account.id, id]))),
      ...(await this.ledger.ofKey(account.id, key, limit.mustStop)),
    ];
    return details || entries.length > 0
      ? explanationOf(account, key, details, entries, this.currency)
      : undefined;
  }

  private async accountsOf(only: AccountName | undefined): Promise<AccountName[]> {
    return only ? [only] : this.accounts.list({ select: { id: true, name: true } });
  }

  private async stored(addresses: Address[]): Promise<Set<Address>> {
    const found: Address[] = [];
    for (const group of inGroups(addresses)) {
      const details = await this.idempotency.inspectMany(
        group.map(({ account, key }) => ({ scope: account.id, key })),
      );
      found.push(...group.filter((_, index) => details[index]));
    }
    return new Set(found);
  }

  /** The stored keys. Then, while there is time, the others whose ledger names the key or needs a scan of its own. */
  private async *candidates(
    stored: Set<Address>,
    unstored: Address[],
    limit: TimeLimit,
  ): AsyncGenerator<Address> {
    yield* stored;
    for (const group of inGroups(unstored)) {
      if (limit.mustStop()) return;
      const rows = await this.database.rows<{ id: number }>(sql`
        SELECT DISTINCT account_id id FROM ledger FORCE INDEX (PRIMARY)
        WHERE account_id IN (${group.map(({ account }) => account.id)}) AND number<=${SHORT_LEDGER + 1}
          AND (number>${SHORT_LEDGER} OR idempotency_key IN (${group.map(({ key }) => key)}))`);
      for (const address of group.filter(({ account }) => rows.some(({ id }) => id === account.id))) {
        if (limit.mustStop()) return;
        yield address;
      }
    }
  }

  private async chargedAs(
    id: string,
    accounts: AccountName[],
    limit: TimeLimit,
  ): Promise<Explanation | undefined> {
    for (const group of inGroups(accounts)) {
      const entries = await this.ledger.ofExecutions(group.map((account) => [account.id, id]));
      const account = group.find((each) => each.id === entries[0]?.accountId);
      if (!account) continue;
      const key = entries[0]!.idempotencyKey;
      if (key) return this.explain({ account, key }, limit, id);
      // The ledger keeps no key of a call that `bulk` made, or that was erased.
      const stored = await this.storedAs(id, [account], limit);
      return stored ?? explanationOf(account, null, undefined, entries, this.currency);
    }
    return undefined;
  }

  /** No index finds a record by its id, so this reads the accounts' keys. */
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
