import { ApiError } from '../platform/api/api-error.js';
import type { Books, Hold, HoldKey } from './books.js';
import type { CallNote } from './call-notes.js';
import type { Entry } from './ledger.js';
import { formatMoney, type Micros } from './money.js';
import type { CallReport } from './vendor-calls.js';

export interface HoldRequest extends Hold {
  /** After this long, the sweep in `BillingService` drops the hold, unless a charge or a retry has done so. */
  ttlMs: number;
  /** Only an execution's first attempt counts against the account's rate limit. */
  first: boolean;
}

/** Why a call is not admitted. */
export type Denial =
  { reason: 'rate_limited' } | { reason: 'insufficient_funds'; cost: Micros; available: Micros };

export type Charge = Pick<Entry, 'product' | 'amount' | 'cached' | 'vendor'>;

/** Names the hold that an attempt drops, with the vendor calls that the attempt has made. */
export type Release = HoldKey & CallReport;

export interface Bill extends Pick<CallReport, 'calls'> {
  accountId: number;
  apiKeyId: number;
  charges: readonly Charge[];
  /** If some result is not charged: the vendor of each, by product. */
  vendors?: CallNote['vendors'];
  /** The hold that this attempt has placed. */
  hold?: Hold;
  /** Set if the call took no hold: the most that it could have cost, which the account must have available. */
  unheldCost?: Micros;
  onCharged?: () => void;
}

export type Settlement = Bill & Release & { scope: string; idempotencyKey: Buffer; retentionMs: number };

export function errorOfDenial(denial: Denial, currency: string): ApiError {
  return denial.reason === 'insufficient_funds'
    ? new ApiError(
        'insufficient_funds',
        `This call can cost ${formatMoney(denial.cost)} ${currency}, and ${formatMoney(denial.available)} is available.`,
      )
    : new ApiError(
        'realtime_rate_limited',
        'This account is over its rate limit. Nothing was sent: wait, then resend with the same key.',
      );
}

export function hold(books: Books, request: HoldRequest): Denial | undefined {
  const { accountId, executionId, amount, plan } = request;
  // An earlier attempt, or a write whose answer was lost, may have left a hold. Then the rate limit has counted this call.
  const earlier = books.holdOf(executionId);
  const denial = admit(books, accountId, amount, request.first && !earlier, earlier?.amount);
  if (denial) return denial;
  // Dropping a hold counts its planned vendor calls as in doubt. The empty report prevents that if the hold is this
  // attempt's own, since this attempt has called no vendor yet.
  books.dropHold(executionId, plan && { attempt: plan.attempt, calls: [] });
  books.placeHold(request, request.ttlMs);
  return undefined;
}

export function settle(books: Books, settlement: Settlement): Denial | undefined {
  const { accountId, executionId: reference, idempotencyKey, apiKeyId, retentionMs, unheldCost } = settlement;
  const denial = unheldCost === undefined ? undefined : admit(books, accountId, unheldCost, true);
  if (denial) return denial;
  books.dropHold(reference, settlement);
  const call = { accountId, reference, idempotencyKey, apiKeyId, retentionMs };
  for (const charge of settlement.charges) books.post({ kind: 'charge', ...charge, ...call });
  return undefined;
}

function admit(
  books: Books,
  accountId: number,
  cost: Micros,
  counts: boolean,
  held = 0n,
): Denial | undefined {
  if (!books.covers(accountId, cost - held))
    return { reason: 'insufficient_funds', cost, available: books.available(accountId) + held };
  return counts && !books.countCall(accountId) ? { reason: 'rate_limited' } : undefined;
}
