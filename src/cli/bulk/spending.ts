import {
  OnceoverError,
  type LedgerPage,
  type OnceoverClient,
  type Verification,
} from '../../client/index.js';
import { parseMoney, sumMoney, type Micros } from '../../service/billing/money.js';
import { Spool } from './spool.js';

const PAGE_ENTRIES = 1000;
const LEDGER_READ = { deadlineMs: 10_000 };

/**
 * Adds up what a run has been charged. A new answer states its charge. When a resent call gets a replay, the
 * charge may be this run's or an earlier run's, and only the ledger can tell which.
 */
export class Spending {
  private spent: Micros = 0n;
  private unconfirmed: Micros = 0n;
  /** The ids of the answers that `spent` counts. */
  private readonly counted = new Spool<string>();
  private readonly inDoubt = new Map<string | null, Micros>();

  private constructor(
    private readonly client: OnceoverClient,
    private readonly lastEntryBefore: number,
    /** When the run began, on the service's clock. */
    readonly serviceTimeMs: number,
  ) {}

  static async start(client: OnceoverClient): Promise<Spending> {
    const { body, headers } = await client.request<LedgerPage>('GET', '/v1/ledger?limit=1', LEDGER_READ);
    const serviceTimeMs = Date.parse(headers.get('date') ?? '') || Date.now();
    return new Spending(client, body.entries[0]?.number ?? 0, serviceTimeMs);
  }

  add({ id, charged, replayed }: Verification, resent: boolean): void {
    const amount = parseMoney(charged);
    if (amount === 0n) return;
    if (!replayed) {
      this.spent += amount;
      this.counted.add(id);
    } else if (resent) this.inDoubt.set(id, amount);
  }

  /** For a call that may have been charged, and whose answer never came. */
  addUnconfirmed(maxCost: Micros): void {
    this.unconfirmed += maxCost;
  }

  async total(): Promise<{ spent: Micros; unconfirmed: Micros }> {
    if (this.inDoubt.size > 0) for await (const id of this.counted) this.inDoubt.delete(id);
    await this.addChargesSinceStart().catch((error: unknown) => {
      if (!(error instanceof OnceoverError)) throw error;
      this.addUnconfirmed(sumMoney([...this.inDoubt.values()]));
    });
    return { spent: this.spent, unconfirmed: this.unconfirmed };
  }

  private async addChargesSinceStart(): Promise<void> {
    let cursor: string | null | undefined;
    while (cursor !== null && this.inDoubt.size > 0) {
      const page: LedgerPage = await this.client.ledger({ limit: PAGE_ENTRIES, cursor }, LEDGER_READ);
      for (const { number, kind, verification_id: id } of page.entries) {
        if (number <= this.lastEntryBefore) return;
        if (kind !== 'charge') continue;
        this.spent += this.inDoubt.get(id) ?? 0n;
        this.inDoubt.delete(id);
      }
      cursor = page.next_cursor;
    }
  }
}
