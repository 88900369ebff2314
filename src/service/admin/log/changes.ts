import type { Session } from '../../../shared/mysql/session.js';
import { datetime } from '../../../shared/mysql/sql.js';
import { insertKey, revokeKey, updateAccount } from '../../accounts/account-writes.js';
import { postCredit, refund } from '../../billing/credits.js';
import { parseMoney, parseSignedMoney } from '../../billing/money.js';

/**
 * What each action writes, given the details that the log keeps of it. The action itself and `reapply` both use
 * these functions, so the log always holds enough to repeat it. Repeating one changes nothing more.
 */
export const CHANGES = {
  update_account: (session: Session, id: number, changes: { suspended?: boolean; rate_limit?: number }) =>
    updateAccount(session, id, { suspended: changes.suspended, rateLimit: changes.rate_limit }),

  top_up: (session: Session, id: number, { amount, reference }: Record<'amount' | 'reference', string>) =>
    postCredit(session, id, { kind: 'top_up', amount: parseMoney(amount), reference }),

  adjust: (
    session: Session,
    id: number,
    { amount, reference, reason }: Record<'amount' | 'reference' | 'reason', string>,
  ) => postCredit(session, id, { kind: 'adjustment', amount: parseSignedMoney(amount), reference, reason }),

  refund: (session: Session, id: number, call: { verification_id: string; product?: string }) =>
    refund(session, id, call.verification_id, call.product),

  // A key is named by its hash, because after a restore its id may be another key's.
  issue_key: (
    session: Session,
    accountId: number,
    {
      hash,
      ends_with: hint,
      name,
      test = false,
    }: { hash: string; ends_with: string; name?: string; test?: boolean },
  ) => insertKey(session, { accountId, hash: Buffer.from(hash, 'hex'), hint, name: name ?? null, test }),

  revoke_key: (session: Session, _id: number, key: Record<'hash' | 'ends_with' | 'from', string>) =>
    revokeKey(session, Buffer.from(key.hash, 'hex'), datetime(Date.parse(key.from))),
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
