import { LRUCache } from 'lru-cache';
import type { Product, VerificationRequest, VerificationResult } from '../../client/index.js';
import { parseMoney, sumMoney } from '../../service/billing/money.js';
import { timeOfUuid } from '../../shared/mysql/uuid.js';
import type { Caller } from './caller.js';
import type { JobRecord } from './job-record.js';
import { legacyKey, legacySubject, rowKey } from './keys.js';
import type { Plan } from './plan.js';
import type { RowResult } from './row-result.js';
import { normalizedSubject, type Subject } from './subject.js';

/** `legacy` is set on a subject that version 0.1 has paid for. */
type KeyedSubject = Subject & { legacy?: true };

/** A product fails for these reasons when its vendor is at its limit, while another product's vendor answered. */
const BUSY_REASONS = new Set<unknown>(['busy', 'rate_limited']);
const MAX_BUSY_ROUNDS = 5;
const LEGACY_SAMPLE_ROWS = 32;

/**
 * Verifies an identifier in rounds. Round 0 asks for every product, and each later round for those whose result
 * is stale or has no verdict. A round's key follows from the answers before it, so any run of the job replays those
 * and arrives at the same next key: the job pays for a result at most once, however often it is killed or repeated.
 */
export class RowVerifier {
  /** The most times that any row has been asked again for having no verdict. */
  retries: number;
  private readonly record: JobRecord;
  /**
   * The calls that are running, which duplicate rows share. A duplicate's own call would get a 409, and wait a second
   * for the same answer. Results with no verdict stay here too, or each duplicate would ask the vendor again.
   */
  private readonly shared = new LRUCache<string, Promise<RowResult>>({ max: 10_000 });
  private readonly legacySample: Promise<KeyedSubject | undefined>[] = [];

  constructor(
    private readonly caller: Caller,
    private readonly plan: Plan,
  ) {
    this.record = plan.destination.record;
    this.retries = this.record.fields.round;
  }

  async verify(typed: string, country: string | undefined): Promise<RowResult> {
    const { kind } = this.plan;
    const { secretKeysOnly, freshSalt } = this.record.fields;
    let subject: KeyedSubject = normalizedSubject(kind, typed, country);
    if (!secretKeysOnly && freshSalt === undefined)
      subject = (await this.findLegacy([legacySubject(kind, typed, country), subject])) ?? subject;
    const name = `${subject.country} ${subject.identifier}`;
    const duplicate = this.shared.get(name);
    if (duplicate) return { ...(await duplicate), replayed: true };

    const running = this.runRounds(subject);
    this.shared.set(name, running);
    const result = await running;
    if (result.status !== 'failed' && result.status !== 'inconclusive') this.shared.delete(name);
    return result;
  }

  /** The subject under which version 0.1 paid for the row, if it did and this job relies on that. */
  private async findLegacy(spellings: Subject[]): Promise<KeyedSubject | undefined> {
    // A record with no `staleness` is from version 0.1, so every row is looked up. Version 0.2 looked up its first rows
    // as a sample, and the rest only if version 0.1 had paid for one of those. Resuming its job must do the same.
    const { legacySample: sample } = this;
    const sampled = sample.length >= LEGACY_SAMPLE_ROWS;
    if (sampled && this.record.fields.staleness && !(await Promise.all(sample)).some(Boolean))
      return undefined;
    const found = this.firstInUse(spellings);
    if (!sampled) sample.push(found);
    return found;
  }

  private async firstInUse(spellings: Subject[]): Promise<KeyedSubject | undefined> {
    for (const spelling of spellings) {
      const key = legacyKey(this.plan.options.job, 0, this.requestFor(spelling, this.plan.products));
      if (await this.caller.isInUse(key)) return { ...spelling, legacy: true };
    }
    return undefined;
  }

  private async runRounds(subject: KeyedSubject): Promise<RowResult> {
    const { job, retryInconclusive } = this.plan.options;
    const results = new Map<string, VerificationResult>();
    let open: readonly Product[] = this.plan.products;
    let retries = 0;
    let busyRounds = 0;
    for (let round = 0; ; round++) {
      const request = this.requestFor(subject, open);
      // Version 0.1's key is used only where the service has it already, so that no new one is stored.
      const old = subject.legacy && legacyKey(job, round, request);
      const useOld = old && (round === 0 || (await this.caller.isInUse(old)));
      const key = useOld ? old : rowKey(this.record.fields, job, round, request);
      const cost = sumMoney(open.map(({ price }) => parseMoney(price)));
      const answer = await this.caller.call(request, key, cost);
      if ('status' in answer) return { ...answer, results: [...results.values()] };

      const { verification, resent } = answer;
      // If the call was resent, the replay may be of this run's own first attempt, so it does not count as free.
      const replayed = verification.replayed && !resent;
      const answeredAt = timeOfUuid(verification.id);
      const stale = verification.results.filter(
        (result) => verification.replayed && this.record.isStale(result, answeredAt),
      );
      for (const result of verification.results) results.set(result.product, result);
      for (const { product } of stale) results.delete(product);
      open = open.filter(({ id }) => results.get(id)?.status !== 'settled');
      this.retries = Math.max(this.retries, retries);

      const failed = verification.results.some(({ status }) => status === 'failed');
      // The retries of earlier runs are replayed, so that what they found stays in the output.
      const retry =
        (verification.replayed && retries < this.record.fields.round) || (replayed && retryInconclusive);
      if (stale.length > 0 || (failed && replayed)) this.record.dependOnKeyFrom(answeredAt);
      else if (verification.results.some(wasVendorBusy) && busyRounds < MAX_BUSY_ROUNDS) busyRounds++;
      else if (open.length > 0 && retry) retries++;
      else {
        const status = failed ? 'failed' : open.length > 0 ? 'inconclusive' : 'done';
        return { status, identifier: verification.identifier, results: [...results.values()], replayed };
      }
    }
  }

  private requestFor({ identifier, country }: Subject, products: readonly Product[]): VerificationRequest {
    const fresh = this.record.fields.freshSalt === undefined ? undefined : true;
    return { identifier, products: products.map(({ id }) => id).sort(), country, fresh };
  }
}

function wasVendorBusy({ status, details }: VerificationResult): boolean {
  return status === 'failed' && BUSY_REASONS.has(details.reason);
}
