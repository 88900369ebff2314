import { Between } from 'typeorm';
import type { Database } from '../../shared/mysql/database.js';
import { withRepository } from '../platform/repository.js';
import type { UsageDto, UsageRowDto } from './billing.dto.js';
import { DailyUsage } from './billing.entities.js';
import { formatMoney, sumMoney } from './money.js';
import type { Period } from './period.js';

export const USAGE_COLUMNS: (keyof UsageRowDto)[] = [
  'day',
  'product',
  'calls',
  'cache_hits',
  'charged',
  'refunded',
  'spend',
];

export type UsageSums = Pick<DailyUsage, 'calls' | 'cacheHits' | 'charged' | 'refunded'>;

export function sumUsage(rows: readonly UsageSums[]) {
  const sum = (column: keyof UsageSums) => sumMoney(rows.map((row) => row[column]));
  const [charged, refunded] = [sum('charged'), sum('refunded')];
  return {
    calls: Number(sum('calls')),
    cache_hits: Number(sum('cacheHits')),
    charged: formatMoney(charged),
    refunded: formatMoney(refunded),
    spend: formatMoney(charged - refunded),
  };
}

/** Reads the daily sums that each charge updates, so its cost does not grow with the ledger. */
export async function readUsage(
  database: Database,
  accountId: number,
  { from, to }: Period,
): Promise<Omit<UsageDto, 'currency'>> {
  const rows = await withRepository(database, DailyUsage, (usage) =>
    usage.find({ where: { accountId, day: Between(from, to) }, order: { day: 'ASC', product: 'ASC' } }),
  );
  return {
    from,
    to,
    usage: rows.map((row) => ({ day: row.day, product: row.product, ...sumUsage([row]) })),
    total: sumUsage(rows),
  };
}
