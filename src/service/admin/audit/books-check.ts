import type { Database } from '../../../shared/mysql/database.js';
import { sql } from '../../../shared/mysql/sql.js';
import { isOfCall, type StoredEntry } from '../../billing/ledger-reader.js';
import { formatMoney } from '../../billing/money.js';
import { countEntry, noUsage, selectUsage, type UsageRow, type UsageSums } from '../../billing/usage.js';
import { dayAt } from '../../platform/days.js';
import type { AuditReport, Problem } from './report.js';

type Figure = 'balance' | 'held' | 'entries' | 'lastEntry' | 'holds' | 'holdsSum';

function usageName({ day, product, keyId }: Partial<UsageRow>): string {
  return keyId ? `API key ${keyId}` : `${product} on ${day}`;
}

function describeUsage(
  { calls, cacheHits, charged, refunded }: Record<keyof UsageSums, string | bigint> = noUsage(),
): string {
  return `${calls} calls, ${cacheHits} cache hits, ${formatMoney(BigInt(charged))} charged and ${formatMoney(BigInt(refunded))} refunded`;
}

/** Adds up an account's ledger, which `entriesUpTo` reads, and compares the sums with its balance, holds and usage. */
export async function checkBooks(
  database: Database,
  id: number,
  entriesUpTo: (last: number) => AsyncIterable<StoredEntry>,
  report: AuditReport,
): Promise<void> {
  const problem = (kind: Problem['kind'], message: string) => report.add(id, kind, message);

  // One statement sees one moment, with no lock and no long transaction. The ledger up to `lastEntry` never
  // changes after that, so it can be read later.
  const rows = await database.rows<Record<Figure, string> & UsageRow>(sql`
    SELECT balance, held, entries,
      (SELECT COALESCE(MAX(number),0) FROM ledger WHERE account_id=${id}) lastEntry,
      (SELECT COUNT(*) FROM holds WHERE account_id=${id}) holds,
      (SELECT COALESCE(SUM(amount),0) FROM holds WHERE account_id=${id}) holdsSum,
      sums.*
    FROM accounts LEFT JOIN (${selectUsage([id], undefined, true)}) sums ON TRUE WHERE accounts.id=${id}`);
  const figure = (name: Figure) => BigInt(rows[0]![name]);
  const [balance, held, holdsSum] = [figure('balance'), figure('held'), figure('holdsSum')];
  const [entries, lastEntry] = [figure('entries'), figure('lastEntry')];

  const usage = new Map<string, UsageSums>();
  let previous = { number: 0, balanceAfter: 0n };
  let sum = 0n;
  for await (const entry of entriesUpTo(Number(lastEntry))) {
    for (const fault of faultsOf(entry, previous)) problem('ledger', `entry ${entry.number} ${fault}`);
    if (isOfCall(entry)) addUsage(usage, entry);
    sum += entry.amount;
    previous = entry;
  }

  if (entries !== lastEntry)
    problem('ledger', `the account has made ${entries} entries, but its ledger ends at ${lastEntry}`);
  if (balance !== sum)
    problem(
      'balance',
      `the balance is ${formatMoney(balance)}, but the ledger adds up to ${formatMoney(sum)}`,
    );
  if (held !== holdsSum)
    problem('holds', `${formatMoney(held)} is held, but the holds add up to ${formatMoney(holdsSum)}`);
  if (held < 0n || held > balance)
    problem('holds', `${formatMoney(held)} is held out of a balance of ${formatMoney(balance)}`);
  const stored = new Map(rows.filter(({ calls }) => calls !== null).map((row) => [usageName(row), row]));
  for (const name of new Set([...stored.keys(), ...usage.keys()])) {
    const [shown, summed] = [describeUsage(stored.get(name)), describeUsage(usage.get(name))];
    if (shown !== summed) problem('usage', `${name} shows ${shown}, but the ledger has ${summed}`);
  }
  report.checked.holds += Number(figure('holds'));
}

function* faultsOf(
  { number, kind, amount, balanceAfter }: StoredEntry,
  previous: Pick<StoredEntry, 'number' | 'balanceAfter'>,
): Generator<string> {
  const expected = previous.balanceAfter + amount;
  if (number !== previous.number + 1) yield `follows entry ${previous.number}, so entries are missing`;
  else if (balanceAfter !== expected)
    yield `leaves a balance of ${formatMoney(balanceAfter)}, but its amount leads to ${formatMoney(expected)}`;
  if (kind === 'charge' ? amount > 0n : kind !== 'adjustment' && amount < 0n)
    yield `is a ${kind} of ${formatMoney(amount)}, which has the wrong sign`;
  if (balanceAfter < 0n) yield 'leaves the balance below zero';
}

function addUsage(usage: Map<string, UsageSums>, entry: StoredEntry): void {
  const { product, apiKeyId: keyId, createdAtMs } = entry;
  const names = [usageName({ product, day: dayAt(createdAtMs) })];
  if (keyId) names.push(usageName({ keyId }));
  for (const name of names) {
    if (!usage.has(name)) usage.set(name, noUsage());
    countEntry(usage.get(name)!, entry);
  }
}
