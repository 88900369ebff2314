import { LRUCache } from 'lru-cache';
import { parseMoney, sumMoney } from '../../service/billing/money.js';
import { VAT_NAME } from '../../service/catalog/vat.js';
import {
  deriveKey,
  type Product,
  type VerificationRequest,
  type VerificationResult,
} from '../../client/index.js';
import { BULK_KEY_PREFIX } from '../../shared/bulk-key.js';
import type { Caller } from './caller.js';
import type { Outcome } from './row-result.js';

export interface Work {
  products: readonly Product[];
  country: string | undefined;
  /** Sets this job's keys apart from those of every other. */
  name: string | undefined;
  /** The last round that earlier runs reached. Their answers are replayed, so that none drops out of the output. */
  round: number;
  retryInconclusive: boolean;
}

/**
 * Checks an identifier in rounds. Round 0 asks for every product, and each later round for those that still have
 * no verdict. A round's key depends on the work alone, so any run replays the rounds before it and arrives at the
 * same next key: a product settles, and is charged, at most once however often the job is killed or repeated.
 */
export class Checker {
  /** The last round reached so far. */
  round: number;
  private readonly running = new Map<string, Promise<Outcome>>();
  /** Without this, every copy of an identifier would add a round of its own. */
  private readonly askedAgain = new LRUCache<string, Outcome>({ max: 10_000 });

  constructor(
    private readonly caller: Caller,
    private readonly work: Work,
  ) {
    this.round = work.round;
  }

  async check(identifier: string): Promise<Outcome> {
    // A duplicate sent while its twin runs would get a 409, and wait a second for the same answer.
    const twin = this.running.get(identifier) ?? this.askedAgain.get(identifier);
    if (twin) return { ...(await twin), replayed: true };

    const running = this.ask(identifier);
    this.running.set(identifier, running);
    try {
      const outcome = await running;
      if (this.work.retryInconclusive && outcome.status === 'inconclusive')
        this.askedAgain.set(identifier, outcome);
      return outcome;
    } finally {
      this.running.delete(identifier);
    }
  }

  private async ask(identifier: string): Promise<Outcome> {
    const results = new Map<string, VerificationResult>();
    let open = this.work.products;
    for (let round = 0; ; round++) {
      const request = this.request(identifier, open);
      const key = BULK_KEY_PREFIX + deriveKey(this.work.name ?? '', round, request);
      const answer = await this.caller.call(
        request,
        key,
        sumMoney(open.map(({ price }) => parseMoney(price))),
      );
      if ('status' in answer) return { ...answer, results: [...results.values()] };

      this.round = Math.max(this.round, round);
      for (const result of answer.results) results.set(result.product, result);
      open = open.filter(({ id }) => results.get(id)?.status !== 'settled');
      const further = answer.replayed && (this.work.retryInconclusive || round < this.work.round);
      if (open.length > 0 && further) continue;
      return {
        status: open.length > 0 ? 'inconclusive' : 'done',
        identifier: answer.identifier,
        results: [...results.values()],
        replayed: answer.replayed,
      };
    }
  }

  /** Leaves out whatever does not change the answer, so that adding `--country` later pays for no row again. */
  private request(identifier: string, products: readonly Product[]): VerificationRequest {
    const { country } = this.work;
    const needed = country !== undefined && dependsOnCountry(products[0]?.identifier, identifier, country);
    return {
      identifier,
      products: products.map(({ id }) => id).sort(),
      country: needed ? country : undefined,
    };
  }
}

/** Two letters, soon followed by the number. */
const VAT_PREFIX = /^[a-z]{2}[ .-]{0,3}[a-z]{0,2}[ .-]{0,3}\d/i;

export function dependsOnCountry(kind: string | undefined, identifier: string, country: string): boolean {
  if (kind === 'phone') return !/^\D*[+＋]/.test(identifier);
  // A bare French number can itself open with two letters.
  if (kind === 'vat')
    return VAT_NAME.test(identifier) || !(country === 'FR' ? /^fr/i : VAT_PREFIX).test(identifier);
  return false;
}
