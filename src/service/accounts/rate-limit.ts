import { MAX_SKEW_MS, NOW, sql, type Sql } from '../../shared/mysql/sql.js';

export const DEFAULT_RATE_LIMIT = 10_000;
export const MAX_RATE_LIMIT = 1_000_000;

const SECOND_NS = 1_000_000_000;
const NOW_NS = sql`TIMESTAMPDIFF(MICROSECOND,DATE'1970-01-01',${NOW})*1000`;
const COST_NS = sql`CAST(${SECOND_NS} DIV rate_limit AS SIGNED)`;

/**
 * The furthest that a stored time can rightly be ahead of now: one second's burst, plus the time that this statement
 * waited for the account's lock, plus the skew between the nodes' clocks.
 */
const MAX_AHEAD_NS = 2 * SECOND_NS + MAX_SKEW_MS * 1_000_000;

/**
 * The column's time, or now if that has passed. A time that is too far ahead means that the clock stepped back, so it
 * gives now too.
 */
const laterOf = (column: Sql) =>
  sql`IF(${column}-${NOW_NS} BETWEEN 0 AND ${MAX_AHEAD_NS},${column},${NOW_NS})`;

const DEBT_NS = laterOf(sql`rate_debt_ns`);

/**
 * The latest time that any node has seen. On its own clock, a node that is behind would take the skew for calls already
 * made, and refuse every call.
 */
const CLOCK_NS = laterOf(sql`rate_clock_ns`);

/**
 * How many calls a row of `accounts` may admit now. This is the generic cell rate algorithm with a burst of
 * one second's worth, so there is room again within a second.
 */
export const REMAINING_CALLS = sql`GREATEST(0,(${CLOCK_NS}+${SECOND_NS}-${DEBT_NS}) DIV ${COST_NS})`;

/** The assignments of an UPDATE that counts these calls against the limit. Its WHERE must check `REMAINING_CALLS`. */
export function countCalls(calls: Sql): Sql {
  return sql`rate_debt_ns=${DEBT_NS}+${calls}*${COST_NS}, rate_clock_ns=${CLOCK_NS}`;
}
