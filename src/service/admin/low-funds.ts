import type { Database } from '../../shared/mysql/database.js';
import { NOW, sql } from '../../shared/mysql/sql.js';
import { DAY_S } from '../../shared/time.js';
import type { Micros } from '../billing/money.js';
import type { Catalog } from '../catalog/index.js';

/** Recent spend is that of this many UTC days, today included. */
const RECENT_DAYS = 7;
const LOW_FUNDS_DAYS = 7;

/** Keeps a statement far inside its deadline, however many accounts there are. */
const PAGE_ACCOUNTS = 200;

export type AccountFunds = ReturnType<typeof fundsOf>;

type AccountRow = { id: number; name: string; suspended: number; balance: string; held: string };

/** `seconds` count from the first recent day with usage, so that a new account's rate is not understated. */
type SpendRow = { id: number } & Record<'periodSpend' | 'spend' | 'seconds', string>;

const inLast = (days: number) => sql`day>UTC_DATE()-INTERVAL ${days} DAY`;

/** At the account's recent spend. It is 0 if the account can afford no paid call, and otherwise null without spend. */
function daysLeftOf(available: Micros, recent: SpendRow | undefined, { products }: Catalog): number | null {
  const prices = products.map(({ price }) => price).filter((price) => price > 0n);
  if (prices.length > 0 && prices.every((price) => price > available)) return 0;
  if (!recent || Number(recent.spend) <= 0) return null;
  const days = Math.max(1, Number(recent.seconds) / DAY_S);
  return (Number(available) * days) / Number(recent.spend);
}

function fundsOf({ id, name, ...row }: AccountRow, recent: SpendRow | undefined, catalog: Catalog) {
  const held = BigInt(row.held);
  const available = BigInt(row.balance) - held;
  const suspended = row.suspended === 1;
  const daysLeft = suspended ? null : daysLeftOf(available, recent, catalog);
  const low = daysLeft !== null && daysLeft < LOW_FUNDS_DAYS;
  return { id, name, suspended, available, held, spend: BigInt(recent?.periodSpend ?? 0), daysLeft, low };
}

/** Every account in order of id, with its spend in the period and how long its funds will last. */
export async function fundsOfAccounts(database: Database, catalog: Catalog, periodDays = RECENT_DAYS) {
  const all: AccountFunds[] = [];
  for (;;) {
    const accounts = await database.rows<AccountRow>(sql`
      SELECT id, name, suspended, balance, held FROM accounts
      WHERE id>${all.at(-1)?.id ?? 0} ORDER BY id LIMIT ${PAGE_ACCOUNTS}`);
    if (accounts.length === 0) return all;
    const spends = await database.rows<SpendRow>(sql`
      SELECT account_id id, SUM(IF(${inLast(periodDays)},charged-refunded,0)) periodSpend,
        SUM(IF(${inLast(RECENT_DAYS)},charged-refunded,0)) spend,
        TIMESTAMPDIFF(SECOND,MIN(IF(${inLast(RECENT_DAYS)},day,NULL)),${NOW}) seconds
      FROM daily_usage FORCE INDEX (PRIMARY)
      WHERE account_id IN (${accounts.map(({ id }) => id)}) AND ${inLast(Math.max(periodDays, RECENT_DAYS))}
      GROUP BY account_id`);
    const recent = new Map(spends.map((row) => [row.id, row]));
    all.push(...accounts.map((account) => fundsOf(account, recent.get(account.id), catalog)));
  }
}
