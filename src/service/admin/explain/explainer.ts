import { Injectable } from '@nestjs/common';
import { isUUID } from 'class-validator';
import { IdempotencyService, type KeyDetails } from '../../../index.js';
import { Database } from '../../../shared/mysql/database.js';
import { AccountsService } from '../../accounts/accounts.service.js';
import { findNote } from '../../billing/call-notes.js';
import { Currency } from '../../billing/currency.js';
import { LedgerReader, type StoredEntry } from '../../billing/ledger-reader.js';
import { invalidRequest } from '../../platform/api/api-error.js';
import { keyPages, mentions } from '../../verification/stored-verification.js';
import type { ExplanationDto } from '../dto/search.dto.js';
import { inGroups } from '../in-groups.js';
import { TimeLimit } from '../time-limit.js';
import { explanationOf, type AccountName } from './explanation.js';

const MAX_MATCHES = 10;
const MAX_KEY_BYTES = 191;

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
  async search(typed: string, idOrName?: string, limit = new TimeLimit()) {
    const { only, accounts } = await this.accountsOf(idOrName);
    const keys = spellingsOf(typed);
    const id = keys.map((key) => key.toString().toLowerCase()).find((text) => isUUID(text));
    const matches: ExplanationDto[] = [];
    for (const group of inGroups(accounts)) {
      const byId = id && (await this.withId(id, group, limit));
      if (byId) matches.push(byId);
      for (const address of await this.inUse(
        group.flatMap((account) => keys.map((key) => ({ account, key }))),
      )) {
        const isShown =
          byId && byId.account === String(address.account.id) && byId.key === address.key.toString();
        if (!isShown && matches.length <= MAX_MATCHES) matches.push(await this.explain(address));
      }
    }
    const scanned = id && matches.length === 0 && (await this.scanFor(id, accounts, limit));
    if (scanned) matches.push(scanned);
    return {
      matches: matches.slice(0, MAX_MATCHES),
      account: only && { id: only.id, name: only.name },
      /** More keys match than are shown. */
      more: matches.length > MAX_MATCHES,
      /** False if time ran out in the search for an id. An unfinished or erased call may then be missing. */
      complete: !limit.reached,
    };
  }

  /**
   * A person's stored calls, each without its key's earlier uses. Nothing indexes identifiers, so this reads
   * every key. If time runs out, `cursor` says where to go on.
   */
  async searchIdentifier(
    forms: readonly string[],
    { account: idOrName, cursor }: { account?: string; cursor?: string },
    limit = new TimeLimit(),
  ): Promise<{ matches: ExplanationDto[]; unreadable: number; cursor?: string }> {
    const { only, accounts } = await this.accountsOf(idOrName);
    const byScope = new Map(accounts.map((account) => [String(account.id), account]));
    const matches: ExplanationDto[] = [];
    let unreadable = 0;
    for await (const page of keyPages(this.idempotency, only?.id, cursor)) {
      unreadable += page.keys.filter((key) => key.unreadable).length;
      for (const details of page.keys) {
        const account = byScope.get(details.scope);
        if (!account || !mentions(details, forms)) continue;
        matches.push(await this.describe({ account, key: Buffer.from(details.key) }, details, []));
      }
      if (page.cursor && limit.mustStop()) return { matches, unreadable, cursor: page.cursor };
    }
    return { matches, unreadable, cursor: undefined };
  }

  /**
   * Explains every use of an idempotency key. `known` are ledger entries that were already found by a verification id.
   */
  private async explain(address: Address, known: StoredEntry[] = []): Promise<ExplanationDto> {
    const { account, key } = address;
    const details = await this.idempotency.inspect({ scope: account.id, key });
    return this.describe(address, details, [...known, ...(await this.ledger.ofKeys([[account.id, key]]))]);
  }

  /** It looks the record's entries up by its id, because an erasure removes their key. */
  private async describe({ account, key }: Address, details: KeyDetails | undefined, known: StoredEntry[]) {
    const own = details ? await this.ledger.ofExecutions([[account.id, details.executionId]]) : [];
    const note = details && (await findNote(this.database, [account.id], details.executionId));
    return explanationOf(account, key, details, [...known, ...own], this.currency, note);
  }

  private async accountsOf(idOrName: string | undefined) {
    const only = idOrName === undefined ? null : await this.accounts.find(idOrName);
    return { only, accounts: only ? [only] : await this.accounts.list({ select: { id: true, name: true } }) };
  }

  /** The keys that have a record or a ledger entry. */
  private async inUse(addresses: Address[]): Promise<Address[]> {
    const records = await this.idempotency.inspectMany(
      addresses.map(({ account, key }) => ({ scope: account.id, key })),
    );
    const entries = await this.ledger.ofKeys(addresses.map(({ account, key }) => [account.id, key]));
    return addresses.filter(
      ({ account, key }, index) =>
        records[index] ??
        entries.some((entry) => entry.accountId === account.id && entry.idempotencyKey?.equals(key)),
    );
  }

  private async withId(id: string, accounts: AccountName[], limit: TimeLimit) {
    const ids = accounts.map((account) => account.id);
    const entries = await this.ledger.ofExecutions(ids.map((accountId) => [accountId, id]));
    const found = (await findNote(this.database, ids, id)) ?? entries[0];
    if (!found) return undefined;
    const account = accounts[ids.indexOf(found.accountId)]!;
    if (found.idempotencyKey) return this.explain({ account, key: found.idempotencyKey }, entries);
    return (
      (await this.scanFor(id, [account], limit)) ??
      explanationOf(account, null, undefined, entries, this.currency)
    );
  }

  /**
   * Finds a call by its id by reading all the accounts' keys. For an unfinished or erased call, neither the ledger nor
   * `call_notes` has the key.
   */
  private async scanFor(id: string, accounts: AccountName[], limit: TimeLimit) {
    const scope = accounts.length === 1 ? accounts[0]!.id : undefined;
    for await (const page of keyPages(this.idempotency, scope)) {
      const found = page.keys.find(({ executionId }) => executionId === id);
      const account = found && accounts.find((each) => String(each.id) === found.scope);
      if (account) return this.explain({ account, key: Buffer.from(found.key) });
      if (page.cursor && limit.mustStop()) break;
    }
    return undefined;
  }
}
