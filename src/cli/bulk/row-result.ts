import type { VerificationResult } from '../../client/index.js';

export type RowStatus =
  /** Every product has a verdict. */
  | 'done'
  /** The service answered, and some product has no verdict. */
  | 'inconclusive'
  /** The row cannot be checked as it is written. */
  | 'rejected'
  /** The row has no answer yet. The same command asks for it. */
  | 'pending';

export interface RowResult {
  status: RowStatus;
  /** As the service normalised it. */
  identifier?: string;
  results: VerificationResult[];
  /** Every answer for this row was a stored one. */
  replayed?: boolean;
  note?: string;
}

export function unanswered(status: 'rejected' | 'pending', note: string): RowResult {
  return { status, results: [], note };
}
