import { sql, type Sql } from '../../shared/mysql/sql.js';
import { dayAt, dayToSql } from '../platform/days.js';
import type { SentCall } from '../vendors/index.js';

/** `refused`: the vendor said that it did nothing. `in_doubt`: the attempt was cut off before it could count. */
export const VENDOR_OUTCOMES = ['settled', 'unknown', 'failed', 'refused', 'in_doubt'] as const;
export type VendorOutcome = (typeof VENDOR_OUTCOMES)[number];

/**
 * The calls that one attempt may make. It is committed with the hold, before any of them, and the transaction
 * that drops the hold counts them. So counting takes no round trip of its own, and happens once.
 */
export interface CallPlan {
  attempt: number;
  /** UTC. */
  day: string;
  calls: Omit<SentCall, 'outcome'>[];
}

/** The vendor calls that an attempt has made. An attempt that crashes gives no report. */
export interface CallReport {
  attempt: number;
  calls: readonly SentCall[];
}

export type CountedCall = Omit<SentCall, 'outcome'> & {
  accountId: number;
  day: string;
  outcome: VendorOutcome;
};

export function planOf(attempt: number, calls: CallPlan['calls']): CallPlan | undefined {
  return calls.length > 0 ? { attempt, day: dayAt(Date.now()), calls } : undefined;
}

/**
 * The vendor calls to count when a hold is dropped. They are the reported ones if the report is from the attempt that
 * made the plan. Otherwise each planned call may or may not have been made, and counts as `in_doubt`.
 */
export function callsToCount(accountId: number, plan: CallPlan, report?: CallReport): CountedCall[] {
  const { day } = plan;
  if (report?.attempt === plan.attempt) return report.calls.map((call) => ({ ...call, accountId, day }));
  return plan.calls.map((call) => ({ ...call, accountId, day, outcome: 'in_doubt' }));
}

/** The statement that adds calls to the daily counts. Their accounts must be locked. */
export function addVendorCalls(calls: readonly CountedCall[]): Sql {
  const sums = new Map<string, { call: CountedCall; count: number }>();
  for (const call of calls) {
    const name = `${call.accountId} ${call.day} ${call.vendor} ${call.product} ${call.outcome}`;
    sums.set(name, { call, count: (sums.get(name)?.count ?? 0) + 1 });
  }
  const rows = Array.from(
    sums.values(),
    ({ call: { accountId, day, vendor, product, outcome }, count }) =>
      sql`(${accountId},${dayToSql(day)},${vendor},${product},${outcome},${count})`,
  );
  return sql`
    INSERT INTO daily_vendor_calls (account_id, day, vendor, product, outcome, calls) VALUES ${rows}
    ON DUPLICATE KEY UPDATE calls=calls+VALUES(calls)`;
}
