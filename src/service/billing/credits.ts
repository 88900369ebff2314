import type { Session } from '../../shared/mysql/session.js';
import { sql } from '../../shared/mysql/sql.js';
import { ApiError, invalidRequest } from '../platform/api/api-error.js';
import { Books } from './books.js';
import { selectEntries } from './ledger-reader.js';
import { formatMoney, type Micros } from './money.js';

/** Half of what the `balance` column holds, so that no refund can overflow it. */
const MAX_BALANCE = 2n ** 62n;

export interface Credit {
  kind: 'top_up' | 'adjustment';
  /** An adjustment may be negative. */
  amount: Micros;
  reference: string;
  reason?: string;
}

export interface Refund {
  product: string;
  amount: Micros;
  /** False if it had been refunded before. */
  made: boolean;
}

/** Resolves to false if this reference has been credited before. */
export async function postCredit(session: Session, accountId: number, credit: Credit): Promise<boolean> {
  const { kind, amount, reference } = credit;
  const books = await Books.lock(session, [accountId]);
  const [earlier] = await session.rows<{ amount: string }>(sql`
    SELECT amount FROM ledger WHERE account_id=${accountId} AND reference=${reference} AND product='' AND kind=${kind}`);
  if (earlier) {
    if (BigInt(earlier.amount) === amount) return false;
    throw new ApiError(
      'reference_in_use',
      `This reference was used for ${kind === 'top_up' ? 'a top-up' : 'an adjustment'} of ${formatMoney(BigInt(earlier.amount))}.`,
    );
  }
  const available = books.available(accountId);
  if (available + amount > MAX_BALANCE) throw invalidRequest('The balance would be too large.');
  if (available + amount < 0n) {
    throw new ApiError(
      'insufficient_funds',
      `Only ${formatMoney(available)} is available to take back, and a balance cannot go below zero.`,
    );
  }
  books.post({ accountId, ...credit });
  await session.rowsOfEach(books.statements());
  return true;
}

/** Gives back each charge of a verification, or that of one product, with a new entry. Never twice. */
export async function refund(
  session: Session,
  accountId: number,
  executionId: string,
  only?: string,
): Promise<Refund[]> {
  const books = await Books.lock(session, [accountId]);
  const where = sql`account_id=${accountId} AND reference=${executionId} ORDER BY product`;
  const entries = await selectEntries(session, sql`once`, where);
  const refunds: Refund[] = [];
  for (const { kind, product, reference, idempotencyKey, apiKeyId, ...charge } of entries) {
    if (kind !== 'charge' || (only !== undefined && product !== only)) continue;
    const amount = -charge.amount;
    const made = !entries.some((entry) => entry.kind === 'refund' && entry.product === product);
    if (made) books.post({ accountId, kind: 'refund', amount, reference, product, idempotencyKey, apiKeyId });
    refunds.push({ product, amount, made });
  }
  await session.rowsOfEach(books.statements());
  return refunds;
}
