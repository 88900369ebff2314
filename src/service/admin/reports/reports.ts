import { Injectable } from '@nestjs/common';
import { Database } from '../../../shared/mysql/database.js';
import { sql } from '../../../shared/mysql/sql.js';
import { DAY_MS } from '../../../shared/time.js';
import { AccountsService } from '../../accounts/accounts.service.js';
import { Currency } from '../../billing/currency.js';
import { balancesAt } from '../../billing/ledger-times.js';
import { formatMoney, sumMoney } from '../../billing/money.js';
import { within, type Period } from '../../billing/period.js';
import { selectUsage, sumUsage, usageByKey, type UsageRow } from '../../billing/usage.js';
import { callsToCount, type CallPlan, type CountedCall } from '../../billing/vendor-calls.js';
import type { AccountUsageDto, AdminUsageDto, VendorCallsDto, VendorCallsRowDto } from '../dto/report.dto.js';
import { accountIdGroups } from '../in-groups.js';

/** Accounts per statement. It is small because each account has a row for every day and product of the period. */
const GROUP_SIZE = 50;

/** An account, joined to each row of its usage, or to nulls if it has none. */
type AccountRow = UsageRow & { id: number; name: string; suspended: number; entries: string };

/** A daily count, or else the plan of an open hold. */
type CallsRow = CountedCall & { calls: string; plan: string | null };

/** Figures over all accounts. They come from daily sums, so their cost does not grow with the ledger. */
@Injectable()
export class Reports {
  constructor(
    private readonly accounts: AccountsService,
    private readonly currency: Currency,
    private readonly database: Database,
  ) {}

  async usage(period: Period): Promise<AdminUsageDto> {
    const rows: AccountUsageDto[] = [];
    const all: UsageRow[] = [];
    for (const ids of await accountIdGroups(this.accounts, GROUP_SIZE)) {
      // One statement, so that the usage is that of each account's first `entries` entries, beside any traffic.
      const found = await this.database.rows<AccountRow>(sql`
        SELECT id, name, suspended, entries, sums.* FROM accounts
        LEFT JOIN (${selectUsage(ids, period, false)}) sums ON account_id=id WHERE id IN (${ids}) ORDER BY id, product, keyId`);
      const accounts = [
        ...new Map(found.map((row) => [row.id, { ...row, entries: Number(row.entries) }])).values(),
      ];
      const opening = await balancesAt(this.database, accounts, Date.parse(period.from));
      const closing = await balancesAt(this.database, accounts, Date.parse(period.to) + DAY_MS);
      for (const { id, name, suspended } of accounts) {
        const own = found.filter((row) => row.id === id);
        const products = own.filter(({ product }) => product !== null);
        const spend = sumMoney(products.map(({ charged, refunded }) => BigInt(charged) - BigInt(refunded)));
        all.push(...products);
        rows.push({
          account: String(id),
          name,
          status: suspended ? 'suspended' : 'active',
          ...sumUsage(products),
          opening_balance: formatMoney(opening.get(id)!),
          credited: formatMoney(closing.get(id)! - opening.get(id)! + spend),
          closing_balance: formatMoney(closing.get(id)!),
          products: products.map((row) => ({ product: row.product!, ...sumUsage([row]) })),
          keys: usageByKey(own),
        });
      }
    }
    return { ...period, rows, total: sumUsage(all), currency: this.currency.code };
  }

  /**
   * Counts the requests to vendors. A hold that is still open lists the requests that its attempt may make. These count
   * as `in_doubt`, since the attempt may be running or may have crashed.
   */
  async vendorCalls(period: Period): Promise<VendorCallsDto> {
    const sums = new Map<string, VendorCallsRowDto>();
    const add = ({ day, vendor, product, accountId, outcome }: CountedCall, calls: number) => {
      if (day < period.from || day > period.to) return;
      const name = [day, vendor, product, String(accountId).padStart(10), outcome].join(' ');
      const sum = (sums.get(name)?.calls ?? 0) + calls;
      sums.set(name, { day, vendor, product, account: String(accountId), outcome, calls: sum });
    };
    for (const ids of await accountIdGroups(this.accounts, GROUP_SIZE)) {
      // One statement, so that a call is seen either in its hold or in the counts.
      const rows = await this.database.rows<CallsRow>(sql`
        SELECT account_id accountId, DATE_FORMAT(day,'%Y-%m-%d') day, vendor, product, outcome, calls, NULL plan
        FROM daily_vendor_calls FORCE INDEX (PRIMARY) WHERE account_id IN (${ids}) AND ${within(period)}
        UNION ALL SELECT account_id, NULL, NULL, NULL, NULL, NULL, call_plan
        FROM holds WHERE account_id IN (${ids}) AND call_plan IS NOT NULL`);
      for (const row of rows) {
        if (row.plan === null) add(row, Number(row.calls));
        else for (const call of callsToCount(row.accountId, JSON.parse(row.plan) as CallPlan)) add(call, 1);
      }
    }
    return { ...period, rows: [...sums.keys()].sort().map((name) => sums.get(name)!) };
  }
}
