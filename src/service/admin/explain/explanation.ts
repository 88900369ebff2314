import type { KeyDetails } from '../../../index.js';
import type { Account } from '../../accounts/account.entity.js';
import type { CallNote } from '../../billing/call-notes.js';
import type { Currency } from '../../billing/currency.js';
import { viewOfEntry, type StoredEntry } from '../../billing/ledger-reader.js';
import { formatMoney, sumMoney } from '../../billing/money.js';
import type { ExplanationDto } from '../dto/search.dto.js';

export type AccountName = Pick<Account, 'id' | 'name'>;

export type KeyView = ReturnType<typeof viewOfKey>;

/** A key's record as an operator sees it, in `onceover explain` and in the console. */
export function viewOfKey(details: KeyDetails) {
  const { response } = details;
  return {
    verification_id: details.executionId,
    attempts: details.attempts,
    created_at: details.createdAt.toISOString(),
    ended_at: details.endedAt?.toISOString() ?? null,
    expires_at: details.expiresAt.toISOString(),
    saved_steps: [...details.steps.keys()],
    response: response && !response.omitted ? { status: response.status, body: bodyOf(response.body) } : null,
    /** Why there is no response, if there was one. */
    omitted: response?.omitted ?? null,
    unreadable: details.unreadable,
  };
}

/** A damaged record is when an operator most needs to look, so a body that is not JSON is shown as text. */
function bodyOf(bytes: Buffer): unknown {
  try {
    return JSON.parse(bytes.toString());
  } catch {
    return bytes.toString();
  }
}

function netCharged(entries: readonly StoredEntry[]): string {
  return formatMoney(-sumMoney(entries.map(({ amount }) => amount)));
}

export function explanationOf(
  account: AccountName,
  key: Buffer | null,
  details: KeyDetails | undefined,
  found: readonly StoredEntry[],
  currency: Currency,
  note?: CallNote,
): ExplanationDto {
  const entries = [...new Map(found.map((entry) => [entry.number, entry])).values()];
  entries.sort((a, b) => a.number - b.number);
  const state = details?.response?.omitted === 'erased' ? 'erased' : (details?.state ?? 'expired');
  const times = new Map<string, Date>();
  for (const { reference, createdAtMs } of entries) {
    if (!times.has(reference)) times.set(reference, new Date(createdAtMs));
  }
  if (details) times.set(details.executionId, details.createdAt);
  return {
    account: String(account.id),
    account_name: account.name,
    key: key?.toString() ?? null,
    state,
    record: details ? viewOfKey(details) : null,
    uses: Array.from(times, ([id, at]) => {
      const own = entries.filter(({ reference }) => reference === id);
      const vendors = own.flatMap(({ product, vendor }) => (vendor ? [[product, vendor] as const] : []));
      return {
        verification_id: id,
        at: at.toISOString(),
        state: id === details?.executionId ? state : 'expired',
        net_charged: netCharged(own),
        vendors: { ...(note?.executionId === id && note.vendors), ...Object.fromEntries(vendors) },
      };
    }),
    net_charged: netCharged(entries),
    currency: currency.code,
    entries: entries.map(viewOfEntry),
  };
}
