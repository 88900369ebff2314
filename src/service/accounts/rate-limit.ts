import { epochMs, NOW, sql, type Sql } from '../../shared/mysql/sql.js';

export const DEFAULT_RATE_LIMIT = 10_000;
export const MAX_RATE_LIMIT = 1_000_000;

const SECOND_NS = 1_000_000_000;
const NOW_NS = sql`(${epochMs(NOW)}*1000000)`;
const COST_NS = sql`CAST(${SECOND_NS} DIV rate_limit AS SIGNED)`;

/**
 * The stored arrival time, or now if that has passed. It can be one second ahead, plus the time that this statement
 * waited for the account's lock. More than 4 s means that the clock stepped back, and counts as now.
 */
const DEBT_NS = sql`IF(rate_debt_ns-${NOW_NS} BETWEEN 0 AND ${4 * SECOND_NS},rate_debt_ns,${NOW_NS})`;

/**
 * How many calls a row of `accounts` may admit now. This is the generic cell rate algorithm with a burst of
 * one second's worth, so there is room again within a second.
 */
export const REMAINING_CALLS = sql`GREATEST(0,(${NOW_NS}+${SECOND_NS}-${DEBT_NS}) DIV ${COST_NS})`;

/** The row's `rate_debt_ns` once it has admitted so many calls, for which it must have room. */
export function debtAfter(calls: Sql): Sql {
  return sql`${DEBT_NS}+${calls}*${COST_NS}`;
}
