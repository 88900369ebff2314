import { isOfCall, type StoredEntry } from '../../billing/ledger-reader.js';
import { formatMoney } from '../../billing/money.js';
import type { UsageSums } from '../../billing/usage.js';
import { dayAt, formatDay } from '../../platform/days.js';
import type { AuditReport, Problem } from './report.js';
import { usageName, type Snapshot } from './snapshot.js';

const noUsage = (): UsageSums => ({ calls: 0n, cacheHits: 0n, charged: 0n, refunded: 0n });

function describeUsage({ calls, cacheHits, charged, refunded } = noUsage()): string {
  return `${calls} calls, ${cacheHits} cache hits, ${formatMoney(charged)} charged and ${formatMoney(refunded)} refunded`;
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
    const { balance, held, entries, lastEntry, holdsSum, usage } = this.snapshot;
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
      if (stored === summed) continue;
      const [day, product] = name.split(' ');
      this.problem(
        'usage',
        `${product} on ${formatDay(Number(day))} shows ${stored}, but the ledger has ${summed}`,
      );
    }
  }

  private addUsage({ kind, amount, product, cached, createdAtMs }: StoredEntry): void {
    const name = usageName(dayAt(createdAtMs), product);
    let sums = this.usage.get(name);
    if (!sums) this.usage.set(name, (sums = noUsage()));
    if (kind === 'refund') {
      sums.refunded += amount;
    } else {
      sums.calls++;
      sums.charged -= amount;
      if (cached) sums.cacheHits++;
    }
  }

  private problem(kind: Problem['kind'], message: string): void {
    this.report.add(this.snapshot.id, kind, message);
  }
}
