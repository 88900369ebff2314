import { isISO8601 } from 'class-validator';
import { ApiError } from '../platform/api/api-error.js';
import type { Period } from './usage.js';

export const DEFAULT_PAGE_ENTRIES = 100;
export const MAX_PAGE_ENTRIES = 1000;
export const MAX_USAGE_DAYS = 366;

const DAY_MS = 86_400_000;

function invalid(message: string): never {
  throw new ApiError('invalid_request', message);
}

/** A misspelt parameter is refused, since ignoring it would give the wrong period or page in silence. */
function parameters<Name extends string>(query: object, ...names: Name[]): Partial<Record<Name, string>> {
  for (const [name, value] of Object.entries(query)) {
    if (!names.includes(name as Name)) {
      invalid(`${JSON.stringify(name.slice(0, 64))} is not a known parameter: use ${names.join(', ')}`);
    }
    if (typeof value !== 'string') invalid(`${name} is given more than once`);
  }
  return query;
}

export function readLedgerQuery(query: object): { limit: number; before: number } {
  const { limit = String(DEFAULT_PAGE_ENTRIES), cursor } = parameters(query, 'limit', 'cursor');
  if (!/^[1-9]\d*$/.test(limit) || Number(limit) > MAX_PAGE_ENTRIES) {
    invalid(`limit must be a whole number from 1 to ${MAX_PAGE_ENTRIES}`);
  }
  if (cursor && !/^\d{1,15}$/.test(cursor)) invalid('cursor must be the next_cursor of the page before');
  return { limit: Number(limit), before: cursor ? Number(cursor) : Number.MAX_SAFE_INTEGER };
}

export function readUsageQuery(query: object): Period & { format: string | undefined } {
  const { month, from, to, format } = parameters(query, 'month', 'from', 'to', 'format');
  if (format !== undefined && format !== 'json' && format !== 'csv') invalid('format must be json or csv');
  if (month !== undefined) {
    if (from !== undefined || to !== undefined) invalid('give either month, or from and to');
    if (!isDay(`${month}-01`)) invalid('month must be a month such as 2027-01');
    const last = new Date(`${month}-01`);
    last.setUTCMonth(last.getUTCMonth() + 1, 0);
    return { from: `${month}-01`, to: dayOf(last), format };
  }

  const end = to ?? dayOf(new Date());
  if (!isDay(end)) invalid('to must be a day such as 2027-01-31');
  const start = from ?? `${end.slice(0, 7)}-01`;
  if (!isDay(start)) invalid('from must be a day such as 2027-01-01');
  const days = (Date.parse(end) - Date.parse(start)) / DAY_MS + 1;
  if (days < 1) invalid('from must not be after to');
  if (days > MAX_USAGE_DAYS) invalid(`from and to may span at most ${MAX_USAGE_DAYS} days`);
  return { from: start, to: end, format };
}

function isDay(text: string): boolean {
  return /^[1-9]\d{3}-\d\d-\d\d$/.test(text) && isISO8601(text, { strict: true });
}

function dayOf(date: Date): string {
  return date.toISOString().slice(0, 10);
}
