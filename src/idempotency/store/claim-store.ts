import { Batcher } from '../../shared/mysql/batcher.js';
import { deadlineFor, type Database } from '../../shared/mysql/database.js';
import { classify, DatabaseUnavailableError } from '../../shared/mysql/errors.js';
import type { Session } from '../../shared/mysql/session.js';
import type { KeyTable } from './key-table.js';
import {
  nameOf,
  scopeOf,
  type Claim,
  type KeyRecord,
  type Owned,
  type RecordKey,
  type Resumption,
  type Takeover,
} from './records.js';

/**
 * A key can be deleted between the INSERT that found it taken and the read of its row. The claim is then tried
 * again.
 */
const MAX_CLAIM_ROUNDS = 20;

/** Decides who owns a key. */
export class ClaimStore {
  /** Whether the last batch was mostly retries. Reading first saves those a statement, and costs new keys one. */
  private readFirst = false;

  private readonly claims = new Batcher({
    name: 'claim',
    tenantOf: scopeOf,
    // Reads gain nothing from waiting for a shared commit, so two batches may be in flight at once.
    concurrency: () => (this.readFirst ? 2 : 1),
    run: (claims: Claim[]) =>
      this.database.run((session, tries) => this.claimAll(session, claims, this.readFirst || tries > 0)),
  });

  private readonly lookups = new Batcher({
    name: 'look_up',
    tenantOf: scopeOf,
    run: async (keys: RecordKey[]) => {
      const records = await this.database.run((session) => this.table.read(session, keys));
      return keys.map((key) => records.get(nameOf(key)));
    },
  });

  private readonly takeovers = new Batcher({
    name: 'takeover',
    maxItems: 32,
    run: (claims: Takeover[]) => this.database.transaction((session) => this.takeOverAll(session, claims)),
  });

  private readonly largeReads = new Batcher({
    name: 'large_read',
    mayBlock: true,
    tenantOf: scopeOf,
    bytesOf: ({ bytes }) => bytes,
    run: async (wanted: (Owned & { bytes: number })[]) => {
      const bytes = wanted.reduce((sum, one) => sum + one.bytes, 0);
      const rows = await this.database.run(
        (session) => this.table.readLarge(session, wanted),
        deadlineFor(bytes),
      );
      return wanted.map((owned) => {
        const row = rows.get(nameOf(owned));
        return row?.owner.equals(owned.owner) ? row.value : null;
      });
    },
  });

  constructor(
    private readonly database: Database,
    private readonly table: KeyTable,
  ) {}

  /** Resolves to nothing if the key is now the claimant's, else to the record that has it. */
  claim(claim: Claim): Promise<KeyRecord | undefined> {
    return this.claims.submit(claim);
  }

  /** Reads a key without claiming it. An expired record counts as absent. */
  async find(key: RecordKey): Promise<KeyRecord | undefined> {
    const record = await this.lookups.submit(key);
    return record?.expired ? undefined : record;
  }

  /** Resolves to nothing if another retry, or the old owner, was quicker. */
  async takeOver(claim: Takeover): Promise<Resumption | undefined> {
    const taken = await this.takeovers.submit(claim);
    const bytes = Number(taken?.stepBytes ?? 0);
    if (!taken || taken.steps || bytes === 0) return taken;
    const steps = await this.largeReads.submit({ ...claim, bytes });
    return steps ? { ...taken, steps } : undefined;
  }

  /** Resolves to null if the record has been replaced since it was read. */
  largeResponse(record: KeyRecord): Promise<Buffer | null> {
    return this.largeReads.submit({ ...record, bytes: record.responseBytes });
  }

  private async claimAll(session: Session, claims: Claim[], readFirst: boolean) {
    const taken = new Map<Claim, KeyRecord>();
    const stillAbsent = async (candidates: Claim[]) => {
      const records = await this.table.read(session, candidates);
      // An expired key is a new key, whether or not the sweep has reached it.
      const expired = [...records.values()].filter((record) => record.expired);
      if (expired.length > 0) await this.table.deleteExpired(session, expired);
      return candidates.filter((claim) => {
        const record = records.get(nameOf(claim));
        if (!record || record.expired) return true;
        if (!record.owner.equals(claim.owner)) taken.set(claim, record);
        return false;
      });
    };

    let absent = readFirst ? await stillAbsent(claims) : claims;
    const written: Claim[] = [];
    for (let round = 0; absent.length > 0; round++) {
      if (round === MAX_CLAIM_ROUNDS) throw new DatabaseUnavailableError('a key keeps changing hands');
      written.push(...absent);
      if ((await this.insert(session, absent)) === absent.length) break;
      absent = await stillAbsent(absent);
    }
    for (const claim of written) claim.unansweredWrites--;
    this.readFirst = taken.size * 2 > claims.length;
    return claims.map((claim) => taken.get(claim));
  }

  private async insert(session: Session, claims: Claim[]): Promise<number> {
    for (const claim of claims) claim.unansweredWrites++;
    try {
      return await this.table.insert(session, claims);
    } catch (error) {
      // The INSERT was rolled back, so these claims need not be withdrawn later.
      if (classify(error) === 'contention') for (const claim of claims) claim.unansweredWrites--;
      throw error;
    }
  }

  /** A row also has the claim's token if an earlier try was committed and its answer was lost. */
  private async takeOverAll(session: Session, claims: Takeover[]) {
    await this.table.takeOver(session, claims);
    const rows = await this.table.readResumptions(session, claims);
    return claims.map((claim) => {
      const row = rows.get(nameOf(claim));
      return row?.owner.equals(claim.owner) ? row : undefined;
    });
  }
}
