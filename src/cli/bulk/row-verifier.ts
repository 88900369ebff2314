import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { deriveKey, type Product, type VerificationResult } from '../../client/index.js';
import { parseMoney, sumMoney } from '../../service/billing/money.js';
import type { IdentifierKind } from '../../service/catalog/identifier.js';
import { BULK_KEY_PREFIX, LEGACY_KEY_PREFIX } from '../../shared/bulk-key.js';
import { timeOfUuid } from '../../shared/mysql/uuid.js';
import type { Caller } from './caller.js';
import type { JobRecord } from './job-record.js';
import { LegacyKeys, legacySubject } from './legacy-keys.js';
import { unanswered, type RowResult } from './row-result.js';
import { normalizedSubject, tryNormalize, type Subject } from './subject.js';

export interface RowVerifierOptions {
  kind: IdentifierKind;
  products: readonly Product[];
  /** Sets this job's keys apart from those of jobs with another name. */
  name: string | undefined;
  retryInconclusive: boolean;
}

/** `legacy` marks a subject that version 0.1 has paid for, whose keys have no secret. */
type KeyedSubject = Subject & { legacy?: true };

/** Why a product fails when its vendor had no room for the call, while another product's vendor answered. */
const NO_ROOM = new Set<unknown>(['busy', 'rate_limited']);
const MAX_NO_ROOM_ROUNDS = 5;

const MAYBE_ERASED =
  'Version 0.1 began this job, and an answer that it paid for has been erased with its key, which may have been ' +
  "this row's. Put the rows that you still need in a file of their own.";

/**
 * Verifies an identifier in rounds. Round 0 asks for every product, and each later round for those whose result
 * is stale or has no verdict. A round's key follows from the answers before it, so any run of the job replays those
 * and arrives at the same next key: the job pays for a result at most once, however often it is killed or repeated.
 */
export class RowVerifier {
  /** The most times that any row has been asked again for having no verdict. */
  retries: number;
  private readonly legacyKeys: LegacyKeys;
  private readonly running = new Map<string, Promise<RowResult>>();
  /** Without this, every copy of an inconclusive row would add a round of its own. */
  private readonly retried = new LRUCache<string, RowResult>({ max: 10_000 });

  constructor(
    private readonly caller: Caller,
    private readonly record: JobRecord,
    private readonly options: RowVerifierOptions,
  ) {
    this.retries = record.retries;
    this.legacyKeys = new LegacyKeys((keys) => caller.lookUp(keys), record.isLegacy);
  }

  async verify(typed: string, country: string | undefined): Promise<RowResult> {
    const subject = await this.subjectOf(typed, country);
    if (!subject) return unanswered('rejected', MAYBE_ERASED);
    const name = `${subject.country} ${subject.identifier}`;
    // A duplicate that is sent while the first copy runs would get a 409, and wait a second for the same answer.
    const duplicate = this.running.get(name) ?? this.retried.get(name);
    if (duplicate) return { ...(await duplicate), replayed: true };

    const running = this.runRounds(subject);
    this.running.set(name, running);
    try {
      const result = await running;
      if (this.options.retryInconclusive && result.status === 'inconclusive') this.retried.set(name, result);
      return result;
    } finally {
      this.running.delete(name);
    }
  }

  /** Resolves to nothing for a row that this job may have paid for, under a key that an erasure has dropped. */
  private async subjectOf(typed: string, country: string | undefined): Promise<KeyedSubject | undefined> {
    const { kind, products } = this.options;
    const subject = normalizedSubject(kind, typed, country);
    if (this.record.freshSalt !== undefined || this.legacyKeys.noneLeft) return subject;
    const spellings = [legacySubject(kind, typed, country), subject].map((each) => ({
      ...each,
      legacy: true as const,
    }));
    const keys = spellings.map((each) => this.callFor(each, products, 0).key);
    const { used, maybeErased } = await this.legacyKeys.find([...new Set(keys)]);
    if (used !== undefined) return spellings[keys.indexOf(used)]!;
    if (!maybeErased || !this.record.isLegacy) return subject;
    // A refusal of what cannot be read is free, and so is a replay.
    if (tryNormalize(kind, subject.identifier, subject.country) === undefined) return subject;
    return (await this.caller.lookUp([this.callFor(subject, products, 0).key])).used ? subject : undefined;
  }

  private async runRounds(subject: KeyedSubject): Promise<RowResult> {
    const results = new Map<string, VerificationResult>();
    let open = this.options.products;
    let retries = 0;
    let noRoomRounds = 0;
    for (let round = 0; ; round++) {
      const { request, key } = await this.nextCall(subject, open, round);
      const cost = sumMoney(open.map(({ price }) => parseMoney(price)));
      const answer = await this.caller.call(request, key, cost);
      if ('status' in answer) return { ...answer, results: [...results.values()] };

      const { verification, resent } = answer;
      const answeredAt = timeOfUuid(verification.id);
      const stale = verification.results.filter(
        (result) => verification.replayed && this.record.isStale(result, answeredAt),
      );
      for (const result of verification.results) results.set(result.product, result);
      for (const { product } of stale) results.delete(product);
      open = open.filter(({ id }) => results.get(id)?.status !== 'settled');
      this.retries = Math.max(this.retries, retries);

      // The retries of earlier runs are replayed, so that what they found stays in the output.
      const retry =
        verification.replayed && (this.options.retryInconclusive || retries < this.record.retries);
      if (stale.length > 0) this.record.dependOnKeyFrom(answeredAt);
      else if (verification.results.some(hadNoRoom) && noRoomRounds < MAX_NO_ROOM_ROUNDS) noRoomRounds++;
      else if (open.length > 0 && retry) retries++;
      else {
        return {
          status: open.length > 0 ? 'inconclusive' : 'done',
          identifier: verification.identifier,
          results: [...results.values()],
          // A replay that follows a lost answer may be this run's own purchase.
          replayed: verification.replayed && !resent,
        };
      }
    }
  }

  /** A key without the secret is sent only where version 0.1 has stored it already. */
  private async nextCall(subject: KeyedSubject, products: readonly Product[], round: number) {
    const call = this.callFor(subject, products, round);
    if (!subject.legacy || round === 0 || (await this.caller.lookUp([call.key])).used) return call;
    return this.callFor({ ...subject, legacy: undefined }, products, round);
  }

  private callFor(
    { identifier, country, legacy }: KeyedSubject,
    products: readonly Product[],
    round: number,
  ) {
    const { name = '' } = this.options;
    const { freshSalt } = this.record;
    const fresh = freshSalt === undefined ? undefined : true;
    const request = { identifier, products: products.map(({ id }) => id).sort(), country, fresh };
    if (legacy) return { request, key: LEGACY_KEY_PREFIX + deriveKey(name, round, request) };
    // Stored keys depend on this list. `deriveKey` runs in browsers too, and takes several times as long.
    const parts = [this.record.keySecret, name, freshSalt, round, identifier, country, request.products];
    return { request, key: BULK_KEY_PREFIX + hash('sha256', JSON.stringify(parts), 'base64url') };
  }
}

function hadNoRoom({ status, details }: VerificationResult): boolean {
  return status === 'failed' && NO_ROOM.has(details.reason);
}
