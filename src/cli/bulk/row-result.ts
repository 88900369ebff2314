import type { VerificationResult } from '../../client/index.js';

export type RowStatus =
  /** Every product has a verdict. */
  | 'done'
  /** A vendor answered that it has no verdict. */
  | 'inconclusive'
  /** A vendor gave no usable answer. The same command asks for it again. */
  | 'failed'
  /** The row cannot be checked as it is written. */
  | 'rejected'
  /** The row has no answer yet. The same command asks for it. */
  | 'pending';

export interface RowResult {
  status: RowStatus;
  /** As the service normalised it. */
  identifier?: string;
  results: VerificationResult[];
  /** The row cost nothing, since an earlier run or a duplicate row had paid for it. */
  replayed?: boolean;
  note?: string;
}

export function unanswered(status: 'rejected' | 'pending', note: string): RowResult {
  return { status, results: [], note };
}
