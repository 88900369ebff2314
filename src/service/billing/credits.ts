import type { Session } from '../../shared/mysql/session.js';
import { sql } from '../../shared/mysql/sql.js';
import { Books } from './books.js';
import { formatMoney, type Micros } from './money.js';

/** Half of what the column holds, which leaves room for every refund. */
const MAX_BALANCE = 2n ** 62n;

export interface Refund {
  product: string;
  amount: Micros;
  /** False if it had been refunded before. */
  made: boolean;
}

/** Resolves to false if this reference has been credited before. */
export async function topUp(
  session: Session,
  accountId: number,
  amount: Micros,
  reference: string,
): Promise<boolean> {
  const books = await Books.lock(session, [accountId]);
  const [earlier] = await session.rows<{ amount: string }>(sql`
    SELECT amount FROM ledger WHERE account_id=${accountId} AND reference=${reference} AND product='' AND kind='top_up'`);
  if (earlier) {
    if (BigInt(earlier.amount) === amount) return false;
    throw new Error(`This reference was used for a top-up of ${formatMoney(BigInt(earlier.amount))}`);
  }
  if (books.available(accountId) + amount > MAX_BALANCE) throw new Error('The balance would be too large');
  books.post({ accountId, kind: 'top_up', amount, reference });
  await books.save();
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
  const entries = await session.rows<{
    kind: string;
    product: string;
    amount: string;
    idempotencyKey: Buffer;
  }>(sql`
    SELECT kind, product, amount, idempotency_key idempotencyKey FROM ledger FORCE INDEX (once)
    WHERE account_id=${accountId} AND reference=${executionId} ORDER BY product`);
  const refunds: Refund[] = [];
  for (const { kind, product, idempotencyKey, ...charge } of entries) {
    if (kind !== 'charge' || (only !== undefined && product !== only)) continue;
    const amount = -BigInt(charge.amount);
    const made = !entries.some((entry) => entry.kind === 'refund' && entry.product === product);
    if (made)
      books.post({ accountId, kind: 'refund', amount, reference: executionId, product, idempotencyKey });
    refunds.push({ product, amount, made });
  }
  await books.save();
  return refunds;
}
