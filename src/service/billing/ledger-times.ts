import type { Database } from '../../shared/mysql/database.js';
import { datetime, matchPairs, MAX_SKEW_MS, sql, type Sql } from '../../shared/mysql/sql.js';
import type { Micros } from './money.js';

/** Times can be a few batches out of order, since earlier releases took an entry's time before its account's lock. */
const NEAR_ENTRIES = 1000;

const END_OF_9999 = Date.UTC(10_000, 0);

type Ledgers = readonly { id: number; entries: number }[];

/** Written with `<=`, because MySQL cannot read the moment at which the year 9999 ends. */
export const madeBefore = (atMs: number): Sql => sql`created_at<=${datetime(atMs - 1)}`;

/** For each account, the entries up to `first` were made before the moment, and those after `last` were not. */
export async function entriesAround(database: Database, accounts: Ledgers, atMs: number) {
  // Each node of a cluster times its entries by its own clock.
  const early = await search(database, accounts, atMs - MAX_SKEW_MS);
  const late = await search(database, accounts, Math.min(atMs + MAX_SKEW_MS, END_OF_9999));
  return accounts.map(({ id, entries }, index) => ({
    id,
    first: early[index]!.low - NEAR_ENTRIES,
    last: Math.min(late[index]!.high + NEAR_ENTRIES, entries),
  }));
}

/** No index finds entries by time, so this does a binary search on their numbers. */
async function search(database: Database, accounts: Ledgers, atMs: number) {
  const ranges = accounts.map(({ id, entries }) => ({ id, low: 0, high: entries }));
  const middleOf = ({ low, high }: (typeof ranges)[number]) => Math.floor((low + high) / 2);
  for (let wide; (wide = ranges.filter(({ low, high }) => high - low > NEAR_ENTRIES)).length > 0;) {
    const middles = matchPairs([sql`account_id`, sql`number`], wide, (range) => [range.id, middleOf(range)]);
    const rows = await database.rows<{ id: number }>(
      sql`SELECT account_id id FROM ledger FORCE INDEX (PRIMARY) WHERE ${middles} AND ${madeBefore(atMs)}`,
    );
    const earlier = new Set(rows.map(({ id }) => id));
    for (const range of wide) range[earlier.has(range.id) ? 'low' : 'high'] = middleOf(range);
  }
  return ranges;
}

/** Each account's balance at a moment, from its first `entries` entries. */
export async function balancesAt(
  database: Database,
  accounts: Ledgers,
  atMs: number,
): Promise<Map<number, Micros>> {
  const sums = (await entriesAround(database, accounts, atMs)).map(
    ({ id, first, last }) => sql`
      SELECT COALESCE(SUM(IF(number=${first},balance_after,IF(${madeBefore(atMs)},amount,0))),0) balance
      FROM ledger FORCE INDEX (PRIMARY) WHERE account_id=${id} AND number BETWEEN ${first} AND ${last}`,
  );
  const results = (await database.run((session) => session.rowsOfEach(sums))) as { balance: string }[][];
  return new Map(accounts.map(({ id }, index) => [id, BigInt(results[index]![0]!.balance)]));
}
