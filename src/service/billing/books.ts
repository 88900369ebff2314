import { countCall, remainingCalls, type RateState } from '../accounts/rate-limit.js';
import type { Session } from '../../shared/mysql/session.js';
import { caseOf, epochMs, fromNow, matchPairs, NOW, sql, type Sql } from '../../shared/mysql/sql.js';
import { appendEntries, type Entry, type PostedEntry } from './ledger.js';
import type { Micros } from './money.js';
import {
  addVendorCalls,
  callsToCount,
  type CallPlan,
  type CallReport,
  type CountedCall,
} from './vendor-calls.js';

export interface HoldKey {
  accountId: number;
  executionId: string;
}

interface Funds extends RateState {
  id: number;
  balance: Micros;
  held: Micros;
  entries: bigint;
}

interface HoldState extends HoldKey {
  amount: Micros;
  expired: boolean;
  plan?: CallPlan;
}

interface AccountRow extends Record<'balance' | 'held' | 'entries' | 'rateDebtNs' | 'nowMs', string> {
  id: number;
  rateLimit: number;
}

interface HoldRow {
  accountId: number;
  executionId: Buffer;
  amount: string;
  expired: unknown;
  plan: string | null;
}

function matchingHolds(holds: readonly HoldKey[]): Sql {
  return matchPairs([sql`account_id`, sql`execution_id`], holds, (hold) => [
    hold.accountId,
    hold.executionId,
  ]);
}

/**
 * Some accounts and holds, locked for one transaction. Changes are made in memory and saved together, so
 * a batch takes the same few statements as one call. Every change to money goes through here.
 */
export class Books {
  private readonly funds = new Map<number, Funds>();
  private readonly holds = new Map<string, HoldState>();
  private readonly changed = new Set<Funds>();
  private readonly dropped: HoldKey[] = [];
  private readonly placed = new Map<string, Sql>();
  private readonly posted: PostedEntry[] = [];
  private readonly vendorCalls: CountedCall[] = [];
  private nowMs = 0;

  private constructor(private readonly session: Session) {}

  /** Accounts are locked first and in order of id, and their holds change only under that lock. */
  static async lock(
    session: Session,
    accountIds: readonly number[],
    holds: readonly HoldKey[] = [],
  ): Promise<Books> {
    const statements = [
      sql`
        SELECT id, balance, held, entries, rate_limit rateLimit, rate_debt_ns rateDebtNs, ${epochMs(NOW)} nowMs
        FROM accounts FORCE INDEX (PRIMARY) WHERE id IN (${accountIds}) FOR UPDATE`,
    ];
    if (holds.length > 0) {
      // Under READ COMMITTED this sees all that was committed before the accounts' locks were granted.
      statements.push(sql`
        SELECT account_id accountId, execution_id executionId, amount, expires_at<=${NOW} expired, call_plan plan
        FROM holds FORCE INDEX (PRIMARY) WHERE ${matchingHolds(holds)}`);
    }
    const [accountRows, holdRows = []] = (await session.rowsOfEach(statements)) as [AccountRow[], HoldRow[]?];
    const books = new Books(session);
    for (const row of accountRows) books.readAccount(row);
    for (const row of holdRows) books.readHold(row);
    return books;
  }

  available(accountId: number): Micros {
    const { balance, held } = this.fundsOf(accountId);
    return balance - held;
  }

  holdOf(executionId: string): Readonly<HoldState> | undefined {
    return this.holds.get(executionId);
  }

  /** How many calls the account's rate limit would admit now. */
  remainingCalls(accountId: number): number {
    return remainingCalls(this.fundsOf(accountId), BigInt(this.nowMs) * 1_000_000n);
  }

  countCall(accountId: number): void {
    countCall(this.change(accountId), BigInt(this.nowMs) * 1_000_000n);
  }

  placeHold({ accountId, executionId }: HoldKey, amount: Micros, ttlMs: number, plan?: CallPlan): void {
    this.change(accountId).held += amount;
    this.holds.set(executionId, { accountId, executionId, amount, expired: false, plan });
    this.placed.set(
      executionId,
      sql`(${accountId},${executionId},${amount},${fromNow(ttlMs)},${plan ? JSON.stringify(plan) : null})`,
    );
  }

  /** A hold that is gone already, because its time was up, is no error: its vendor calls were counted then. */
  dropHold(executionId: string, report?: CallReport): void {
    const hold = this.holds.get(executionId);
    if (!hold) return;
    this.change(hold.accountId).held -= hold.amount;
    if (hold.plan) this.vendorCalls.push(...callsToCount(hold.accountId, hold.plan, report));
    this.holds.delete(executionId);
    if (!this.placed.delete(executionId)) this.dropped.push(hold);
  }

  post(entry: Entry): void {
    if (this.available(entry.accountId) + entry.amount < 0n)
      throw new Error('The account cannot cover the charge');
    const funds = this.change(entry.accountId);
    funds.balance += entry.amount;
    this.posted.push({ entry, number: ++funds.entries, balanceAfter: funds.balance });
  }

  /** It must be the transaction's last work. */
  async save(): Promise<void> {
    if (this.changed.size === 0) return;
    const { dropped, placed, posted } = this;
    const writes = posted.length > 0 ? appendEntries(posted, this.nowMs) : [];
    if (this.vendorCalls.length > 0) writes.push(addVendorCalls(this.vendorCalls));
    if (dropped.length > 0) {
      writes.push(sql`DELETE h FROM holds h FORCE INDEX (PRIMARY) WHERE ${matchingHolds(dropped)}`);
    }
    if (placed.size > 0) {
      writes.push(
        sql`INSERT INTO holds (account_id, execution_id, amount, expires_at, call_plan) VALUES ${[...placed.values()]}`,
      );
    }
    const changed = [...this.changed];
    const each = (value: (funds: Funds) => bigint) => caseOf(sql`id`, changed, (funds) => funds.id, value);
    writes.push(sql`
      UPDATE accounts FORCE INDEX (PRIMARY)
      SET balance=${each((funds) => funds.balance)}, held=${each((funds) => funds.held)},
        entries=${each((funds) => funds.entries)}, rate_debt_ns=${each((funds) => funds.rateDebtNs)}
      WHERE id IN (${changed.map((funds) => funds.id)})`);
    await this.session.writeLast(writes);
  }

  private readAccount({ id, balance, held, entries, rateLimit, rateDebtNs, nowMs }: AccountRow): void {
    this.nowMs = Number(nowMs);
    this.funds.set(id, {
      id,
      balance: BigInt(balance),
      held: BigInt(held),
      entries: BigInt(entries),
      rateLimit,
      rateDebtNs: BigInt(rateDebtNs),
    });
  }

  private readHold({ accountId, amount, expired, plan, ...row }: HoldRow): void {
    const executionId = row.executionId.toString();
    this.holds.set(executionId, {
      accountId,
      executionId,
      amount: BigInt(amount),
      expired: Number(expired) === 1,
      plan: plan === null ? undefined : (JSON.parse(plan) as CallPlan),
    });
  }

  private fundsOf(accountId: number): Funds {
    const funds = this.funds.get(accountId);
    if (!funds) throw new Error(`There is no account ${accountId}`);
    return funds;
  }

  private change(accountId: number): Funds {
    const funds = this.fundsOf(accountId);
    this.changed.add(funds);
    return funds;
  }
}
