const MAX_LISTED = 100;

export interface Problem {
  account: string;
  kind: 'balance' | 'holds' | 'ledger' | 'usage' | 'response' | 'charge';
  message: string;
}

/** What an audit has read and found. It counts every problem, and lists the first `MAX_LISTED`. */
export class AuditReport {
  readonly checked = { accounts: 0, holds: 0, entries: 0, responses: 0 };
  readonly problems: Problem[] = [];
  count = 0;

  add(account: number | string, kind: Problem['kind'], message: string): void {
    if (++this.count <= MAX_LISTED) this.problems.push({ account: String(account), kind, message });
  }
}
