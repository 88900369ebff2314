import type { StoredEntry } from '../../billing/ledger-reader.js';
import { formatMoney, sumMoney } from '../../billing/money.js';
import type { KeyDetails } from '../../../index.js';
import { storedVerification } from '../../verification/stored-verification.js';

function describeCharges(charges: { product: string; charged: string; cached: boolean }[]): string {
  const parts = charges.map(
    ({ product, charged, cached }) => `${product} ${charged}${cached ? ' (cached)' : ''}`,
  );
  return parts.sort().join(', ') || 'nothing';
}

/** What is wrong with a completed key, given the charges of its execution. */
export function responseProblem(key: KeyDetails, charges: readonly StoredEntry[]): string | undefined {
  const { response } = key;
  if (!response) return 'cannot be read: it is damaged, or its key is not in ENCRYPTION_KEYS';
  if (response.omitted === 'erased') return undefined;
  if (response.status !== 200) {
    return charges.length > 0 ? `has status ${response.status}, and yet was charged` : undefined;
  }
  const verification = storedVerification(key);
  if (!verification) return 'is not a verification';
  if (verification.id !== key.executionId) return 'belongs to another verification';

  const shown = describeCharges(
    verification.results.filter(({ status, charged }) => status === 'settled' || charged !== '0'),
  );
  const booked = describeCharges(
    charges.map(({ product, amount, cached }) => ({ product, charged: formatMoney(-amount), cached })),
  );
  if (shown !== booked) return `shows charges for ${shown}, but the ledger has ${booked}`;
  if (verification.results.some(({ status, charged }) => status !== 'settled' && charged !== '0')) {
    return 'was charged for a result that did not settle';
  }
  const total = formatMoney(-sumMoney(charges.map(({ amount }) => amount)));
  if (verification.charged !== total)
    return `shows a total of ${verification.charged}, but the ledger has ${total}`;
  return undefined;
}

/** Why a charge's key does not hold its response. */
export function chargeProblem(charge: StoredEntry, key: KeyDetails | undefined): string {
  if (!key) return 'has no stored response, so a retry would be charged again';
  return key.executionId === charge.reference
    ? 'is not completed'
    : 'has been used again before its time was up';
}
