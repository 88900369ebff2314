import type { Session } from '../../../shared/mysql/session.js';
import { datetime, NOW, sql } from '../../../shared/mysql/sql.js';
import { postCredit, refund } from '../../billing/credits.js';
import { parseMoney, parseSignedMoney } from '../../billing/money.js';
import { ApiError } from '../../platform/api/api-error.js';

/** The log names an API key by its hash, because after a restore its id may be another key's. */
type LoggedKey = Record<'hash' | 'ends_with', string>;

/**
 * What each action writes, given the details that the log keeps of it. The action itself and `reapply` both use
 * these functions, so the log always holds enough to repeat it. Repeating one changes nothing more.
 */
const CHANGES = {
  update_account: (session: Session, id: number, changes: { suspended?: boolean; rate_limit?: number }) =>
    session.write(sql`
      UPDATE accounts SET suspended=COALESCE(${changes.suspended ?? null},suspended),
        rate_limit=COALESCE(${changes.rate_limit ?? null},rate_limit) WHERE id=${id}`),

  top_up: (session: Session, id: number, { amount, reference }: Record<'amount' | 'reference', string>) =>
    postCredit(session, id, { kind: 'top_up', amount: parseMoney(amount), reference }),

  adjust: (
    session: Session,
    id: number,
    { amount, reference, reason }: Record<'amount' | 'reference' | 'reason', string>,
  ) => postCredit(session, id, { kind: 'adjustment', amount: parseSignedMoney(amount), reference, reason }),

  async refund(session: Session, id: number, call: { verification_id: string; product?: string }) {
    const refunds = await refund(session, id, call.verification_id, call.product);
    if (refunds.length > 0) return refunds;
    throw new ApiError('not_found', `That call has no charge for ${call.product ?? 'any product'}.`);
  },

  issue_key: (session: Session, id: number, key: LoggedKey & { name?: string; test?: boolean }) =>
    session.write(sql`
      INSERT INTO api_keys (account_id, hash, hint, name, test, created_at)
      VALUES (${id},UNHEX(${key.hash}),${key.ends_with},${key.name ?? null},${key.test ?? false},${NOW})
      ON DUPLICATE KEY UPDATE id=id`),

  /** A key that is due to be revoked before `from` keeps its time. */
  async revoke_key(session: Session, _id: number, { hash, from }: LoggedKey & { from: string }) {
    const end = datetime(Date.parse(from));
    const found = await session.write(sql`
      UPDATE api_keys SET revoked_at=IF(revoked_at<${end},revoked_at,${end}) WHERE hash=UNHEX(${hash})`);
    if (found === 0) throw new ApiError('not_found', 'The database does not have that API key.');
  },
};

export type Change = keyof typeof CHANGES;

/** The details of each action in the log. */
export type Details = { [Action in Change]: Parameters<(typeof CHANGES)[Action]>[2] } & {
  create_account: { name: string; rate_limit: number };
  /** The calls whose records were erased. Nothing here can be traced to the identifier. */
  erase: { verification_ids: string[] };
  /** An instance started with this price. `previous` is null for a product that the log has not seen. */
  set_price: { product: string; price: string; previous: string | null };
};

export type Action = keyof Details;

export const ACTIONS = ['create_account', ...Object.keys(CHANGES), 'erase', 'set_price'] as Action[];

export function applyChange<Name extends Change>(
  session: Session,
  action: Name,
  accountId: number,
  details: Details[Name],
) {
  const change = CHANGES[action] as (session: Session, id: number, details: unknown) => unknown;
  return change(session, accountId, details) as ReturnType<(typeof CHANGES)[Name]>;
}
