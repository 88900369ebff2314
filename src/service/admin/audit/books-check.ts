import { isOfCall, type StoredEntry } from '../../billing/ledger-reader.js';
import { formatMoney } from '../../billing/money.js';
import { countEntry, noUsage, type UsageRow, type UsageSums } from '../../billing/usage.js';
import { dayAt, formatDay } from '../../platform/days.js';
import type { AuditReport, Problem } from './report.js';
import type { Snapshot } from './snapshot.js';

function usageName({ day, product, keyId }: Partial<UsageRow>): string {
  return keyId ? `API key ${keyId}` : `${product} on ${day}`;
}

function describeUsage(
  { calls, cacheHits, charged, refunded }: Record<keyof UsageSums, string | bigint> = noUsage(),
): string {
  return `${calls} calls, ${cacheHits} cache hits, ${formatMoney(BigInt(charged))} charged and ${formatMoney(BigInt(refunded))} refunded`;
}

/** Adds up one account's ledger, entry by entry, and compares the sums with its snapshot. */
export class BooksCheck {
  private number = 0;
  private balanceAfter = 0n;
  private sum = 0n;
  private readonly usage = new Map<string, UsageSums>();

  constructor(
    private readonly snapshot: Snapshot,
    private readonly report: AuditReport,
  ) {}

  add(entry: StoredEntry): void {
    const { number, kind, amount, balanceAfter } = entry;
    const expected = this.balanceAfter + amount;
    if (number !== this.number + 1) {
      this.problem('ledger', `entry ${number} follows entry ${this.number}, so entries are missing`);
    } else if (balanceAfter !== expected) {
      this.problem(
        'ledger',
        `entry ${number} leaves a balance of ${formatMoney(balanceAfter)}, but its amount leads to ${formatMoney(expected)}`,
      );
    }
    if (kind === 'charge' ? amount > 0n : kind !== 'adjustment' && amount < 0n) {
      this.problem(
        'ledger',
        `entry ${number} is a ${kind} of ${formatMoney(amount)}, which has the wrong sign`,
      );
    }
    if (balanceAfter < 0n) this.problem('ledger', `entry ${number} leaves the balance below zero`);
    this.number = number;
    this.balanceAfter = balanceAfter;
    this.sum += amount;
    if (isOfCall(entry)) this.addUsage(entry);
  }

  finish(): void {
    const { balance, held, entries, lastEntry, holdsSum } = this.snapshot;
    const usage = new Map(this.snapshot.usage.map((row) => [usageName(row), row]));
    if (entries !== lastEntry) {
      this.problem('ledger', `the account has made ${entries} entries, but its ledger ends at ${lastEntry}`);
    }
    if (balance !== this.sum) {
      this.problem(
        'balance',
        `the balance is ${formatMoney(balance)}, but the ledger adds up to ${formatMoney(this.sum)}`,
      );
    }
    if (held !== holdsSum) {
      this.problem('holds', `${formatMoney(held)} is held, but the holds add up to ${formatMoney(holdsSum)}`);
    }
    if (held < 0n || held > balance) {
      this.problem('holds', `${formatMoney(held)} is held out of a balance of ${formatMoney(balance)}`);
    }
    for (const name of new Set([...usage.keys(), ...this.usage.keys()])) {
      const [stored, summed] = [describeUsage(usage.get(name)), describeUsage(this.usage.get(name))];
      if (stored !== summed) this.problem('usage', `${name} shows ${stored}, but the ledger has ${summed}`);
    }
  }

  private addUsage(entry: StoredEntry): void {
    const { product, apiKeyId: keyId, createdAtMs } = entry;
    const names = [usageName({ product, day: formatDay(dayAt(createdAtMs)) })];
    if (keyId) names.push(usageName({ keyId }));
    for (const name of names) {
      if (!this.usage.has(name)) this.usage.set(name, noUsage());
      countEntry(this.usage.get(name)!, entry);
    }
  }

  private problem(kind: Problem['kind'], message: string): void {
    this.report.add(this.snapshot.id, kind, message);
  }
}
