import type { Database } from '../../../shared/mysql/database.js';
import { sql } from '../../../shared/mysql/sql.js';
import { selectUsage, type UsageRow } from '../../billing/usage.js';

/** An account's mutable figures, all read at one moment. */
export type Snapshot = Awaited<ReturnType<typeof takeSnapshot>>;

type Figure = 'balance' | 'held' | 'entries' | 'lastEntry' | 'holds' | 'holdsSum';

/** The account's figures, joined to each row of its usage, or to nulls if it has none. */
type Row = Record<Figure, string> & UsageRow;

/**
 * One statement sees one moment, with no lock and no long transaction. The ledger up to `lastEntry` never
 * changes after that, so it can be read later.
 */
export async function takeSnapshot(database: Database, id: number) {
  const rows = await database.rows<Row>(sql`
    SELECT balance, held, entries,
      (SELECT COALESCE(MAX(number),0) FROM ledger WHERE account_id=${id}) lastEntry,
      (SELECT COUNT(*) FROM holds WHERE account_id=${id}) holds,
      (SELECT COALESCE(SUM(amount),0) FROM holds WHERE account_id=${id}) holdsSum,
      sums.*
    FROM accounts LEFT JOIN (${selectUsage([id], undefined, true)}) sums ON TRUE WHERE accounts.id=${id}`);
  const { balance, held, entries, lastEntry, holds, holdsSum } = rows[0]!;
  return {
    id,
    balance: BigInt(balance),
    held: BigInt(held),
    entries: Number(entries),
    lastEntry: Number(lastEntry),
    holds: Number(holds),
    holdsSum: BigInt(holdsSum),
    /** By day and product, and by API key. */
    usage: rows.filter(({ calls }) => calls !== null),
  };
}
