import { isUUID } from 'class-validator';
import { isId } from '../../accounts/account-name.js';
import { MAX_RATE_LIMIT } from '../../accounts/rate-limit.js';
import { isRecord } from '../../catalog/index.js';
import type { LogEntryDto } from '../dto/log.dto.js';
import type { Action } from './changes.js';

type Rules = Record<string, (value: unknown) => boolean>;

const matching = (pattern: RegExp) => (value: unknown) => typeof value === 'string' && pattern.test(value);
const optional = (rule: Rules[string]) => (value: unknown) => value === undefined || rule(value);
const text = matching(/^.{1,255}$/su);
const uuid = (value: unknown) => isUUID(value);
const time = (value: unknown) => typeof value === 'string' && !Number.isNaN(Date.parse(value));
const rateLimit = (value: unknown) =>
  Number.isInteger(value) && Number(value) >= 1 && Number(value) <= MAX_RATE_LIMIT;
const flag = optional((value) => typeof value === 'boolean');
const key = { hash: matching(/^[\da-f]{64}$/), ends_with: matching(/^[\da-f]{4}$/) };

const ENTRY: Rules = { number: Number.isInteger, id: uuid, created_at: time, actor: text, details: isRecord };
const ACCOUNT: Rules = { account: (value) => typeof value === 'string' && isId(value), account_name: text };

const DETAILS: Record<Action, Rules> = {
  create_account: { name: text, rate_limit: rateLimit },
  update_account: { suspended: flag, rate_limit: optional(rateLimit) },
  top_up: { amount: matching(/^\d{1,12}(\.\d{1,6})?$/), reference: text },
  adjust: { amount: matching(/^-?\d{1,12}(\.\d{1,6})?$/), reference: text, reason: text },
  refund: { verification_id: uuid, product: optional(text) },
  issue_key: { ...key, name: optional(text), test: flag },
  revoke_key: { ...key, from: time },
  set_price: { product: text, price: text },
  erase: { verification_ids: (value) => Array.isArray(value) && value.every(uuid) },
};

function badField(value: unknown, rules: Rules): string | undefined {
  return Object.keys(rules).find((name) => !rules[name]!(isRecord(value) ? value[name] : undefined));
}

/** The entries in what `onceover log --json` or `GET /admin/log` gave. Throws naming the first bad one. */
export function readExport(json: unknown): LogEntryDto[] {
  if (!isRecord(json) || !Array.isArray(json.entries))
    throw new Error('it has no "entries". Give what "onceover log --json" or GET /admin/log gave');
  for (const [index, entry] of (json.entries as LogEntryDto[]).entries()) {
    const bad =
      badField(entry, { ...ENTRY, action: (action) => Object.hasOwn(DETAILS, String(action)) }) ??
      badField(
        entry,
        ['erase', 'set_price'].includes(entry.action) ? { account: (value) => value === null } : ACCOUNT,
      ) ??
      badField(entry.details, DETAILS[entry.action]);
    if (bad) throw new Error(`entry ${index + 1} has no valid "${bad}"`);
  }
  return json.entries as LogEntryDto[];
}
