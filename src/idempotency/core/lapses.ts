import { setTimeout as sleep } from 'node:timers/promises';
import { Batcher } from '../../shared/mysql/batcher.js';
import type { Database } from '../../shared/mysql/database.js';
import { DatabaseUnavailableError } from '../../shared/mysql/errors.js';
import { DAY_MS } from '../../shared/time.js';
import { LAPSE_GRACE_MS, RETRY_MS } from '../durations.js';
import type { KeyTable } from '../store/key-table.js';
import { nameOf, type Owned } from '../store/records.js';
import type { Leases } from './leases.js';

const MAX_REMEMBERED = 10_000;

/** Another process that is running the same check locks the row for a moment, so a failed check is repeated. */
const MAX_LOOKS = 10;

/**
 * Tells a dead owner from one that could not renew its lease, because its table or row was locked or the disk was
 * full. The check writes to the row as a renewal would, waits long enough for a live owner to renew, and writes
 * again. The owner is gone if both writes succeed on a lease that is still lapsed. The check keeps no state in
 * MySQL, so a process that has just started can run it too.
 */
export class Lapses {
  /** The checks that are running or have found an owner gone, by owner token and end of lease. */
  private readonly verdicts = new Map<string, Promise<boolean>>();

  private readonly reads = new Batcher({
    name: 'read_lease',
    run: async (owners: Owned[]) => {
      const rows = await this.database.run((session) => this.table.readOwners(session, owners));
      return owners.map((owned) => rows.get(nameOf(owned)));
    },
  });

  private readonly shiftBack = this.shifting(-1);
  private readonly shiftForward = this.shifting(1);

  constructor(
    private readonly database: Database,
    private readonly table: KeyTable,
    private readonly leases: Leases,
  ) {}

  /** Whether this owner has left its key unfinished. It is false for as long as that cannot be told. */
  async isGone({ scope, key, owner }: Owned): Promise<boolean> {
    const owned = { scope, key, owner };
    try {
      for (let looks = 0; looks < MAX_LOOKS; looks++) {
        if (looks > 0) await sleep(Math.random() * RETRY_MS);
        const lease = await this.reads.submit(owned);
        if (!lease?.owner.equals(owner)) return false;
        if (lease.state !== 'running') return lease.state === 'suspended';
        const lapsedMs = Number(lease.lapsedMs);
        if (lapsedMs < 0 || this.leases.isHeldHere(owner) || this.leases.mayLapseWrongly) return false;
        if (lapsedMs > DAY_MS || (await this.verdictOn(owned, `${owner.toString('hex')} ${lease.untilMs}`)))
          return true;
      }
      return false;
    } catch (error) {
      if (error instanceof DatabaseUnavailableError) return false;
      throw error;
    }
  }

  /**
   * Moves lapsed leases by `byMs`. Each result says whether the lease was still lapsed and its row could be
   * written.
   */
  private shifting(byMs: number) {
    return new Batcher({
      name: 'touch_lease',
      run: async (owners: Owned[]) => {
        const rows = await this.database.transaction((session) =>
          this.table.shiftLapsed(session, owners, byMs),
        );
        return owners.map((owned) => rows.get(nameOf(owned))?.owner.equals(owned.owner) ?? false);
      },
    });
  }

  private verdictOn(owned: Owned, name: string): Promise<boolean> {
    let verdict = this.verdicts.get(name);
    if (verdict) return verdict;
    if (this.verdicts.size >= MAX_REMEMBERED) this.verdicts.clear();
    this.verdicts.set(name, (verdict = this.staysLapsed(owned)));
    void verdict.catch(() => false).then((gone) => gone || this.verdicts.delete(name));
    return verdict;
  }

  private async staysLapsed(owned: Owned): Promise<boolean> {
    if (!(await this.shiftBack.submit(owned))) return false;
    await sleep(LAPSE_GRACE_MS);
    return this.shiftForward.submit(owned);
  }
}
