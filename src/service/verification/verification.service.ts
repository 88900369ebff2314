import { Injectable } from '@nestjs/common';
import type { Caller } from '../accounts/authenticator.js';
import { Settings } from '../platform/settings.js';
import { ApiError } from '../platform/api/api-error.js';
import { errorOfDenial, type Bill, type Charge, type Denial } from '../billing/admission.js';
import { BillingService } from '../billing/billing.service.js';
import type { Hold } from '../billing/books.js';
import { Currency } from '../billing/currency.js';
import { formatMoney, sumMoney } from '../billing/money.js';
import { planOf } from '../billing/vendor-calls.js';
import type { Product } from '../catalog/index.js';
import type { Execution } from '../../index.js';
import { LATE_ARRIVAL_MS } from '../../shared/mysql/connection.js';
import { DEADLINE_MS } from '../../shared/mysql/database.js';
import { atMost } from '../../shared/mysql/deadline.js';
import { DatabaseUnavailableError } from '../../shared/mysql/errors.js';
import { VendorRouter, type SentCall } from '../vendors/index.js';
import { CheckService, failedCheck, type Check } from './check.service.js';
import { ResultTally } from './result-tally.js';
import type { ResolvedRequest } from './resolve-request.pipe.js';
import type { Verification } from './verification.dto.js';

export function refuse(execution: Execution, error: ApiError): never {
  execution.release();
  throw error;
}

export function noRoute(product: Product): ApiError {
  return new ApiError(
    'realtime_route_unavailable',
    `${product.id} has no usable route now. Nothing was sent: resend later with the same key.`,
  );
}

/**
 * A 402, 429 or 503 promises that nothing was sent. Where a product has a vendor, only a first attempt can
 * know that, so a later one is not refused: it answers 200, with `failed` for what it cannot check.
 */
@Injectable()
export class VerificationService {
  /** Calls refused for want of a route since the process started, by the product that the refusal named. */
  readonly unrouted = new Map<string, number>();

  constructor(
    private readonly checkService: CheckService,
    private readonly router: VendorRouter,
    private readonly billing: BillingService,
    private readonly currency: Currency,
    private readonly settings: Settings,
    private readonly tally: ResultTally,
  ) {}

  async verify(
    execution: Execution,
    { accountId, apiKeyId }: Caller,
    request: ResolvedRequest,
  ): Promise<Verification> {
    const { products, cost } = request;
    const first = execution.attempt === 1;
    const hits = await this.checkService.lookUp(accountId, request);
    const missed = products.filter((_, index) => !hits[index]);
    const unroutable =
      first && missed.find((product) => !this.router.isAvailable(product, request, accountId));
    if (unroutable) this.refuseUnrouted(execution, unroutable);

    // Funds are held before any remote call, and on every resumed attempt, which may own an earlier attempt's hold.
    // An account that was just denied holds for built-in checks too, or its refused calls would fill the cache for free.
    const holds =
      !first || missed.some((product) => product.deadlineMs > 0 || this.billing.wasJustDenied(accountId));
    const hold = holds ? await this.hold(execution, accountId, request, missed) : undefined;
    if (holds && !hold) {
      const unpaid = products.map(() => failedCheck({ reason: 'insufficient_funds' }));
      return this.chargeAndRespond(execution, request, unpaid, { accountId, apiKeyId, calls: [] });
    }

    const sent: SentCall[] = [];
    // If one check throws, the others still finish and save their answers before the attempt ends.
    const checking = products.map((product, index) =>
      this.checkService.check(execution, accountId, product, request, hits[index], sent),
    );
    if (checking.length > 1) await Promise.allSettled(checking);
    const checks = await Promise.all(checking);

    const unsent = first && products.find((_, index) => checks[index]!.unsent);
    if (unsent && checks.every((check, index) => check.cached || check.unsent || products[index]!.isLocal)) {
      const release = { accountId, executionId: execution.id, attempt: 1, calls: sent };
      await atMost(DEADLINE_MS, this.billing.release(release, this.holdTtlMs(missed)));
      this.refuseUnrouted(execution, unsent);
    }
    const unheldCost = hold ? undefined : cost;
    const bill = { accountId, apiKeyId, calls: sent, hold, unheldCost };
    return this.chargeAndRespond(execution, request, checks, bill);
  }

  private refuseUnrouted(execution: Execution, product: Product): never {
    this.unrouted.set(product.id, (this.unrouted.get(product.id) ?? 0) + 1);
    refuse(execution, noRoute(product));
  }

  /** Resolves to undefined if a later attempt finds that its hold has expired and the funds are spent. */
  private async hold(
    execution: Execution,
    accountId: number,
    { products, cost }: ResolvedRequest,
    missed: Product[],
  ): Promise<Hold | undefined> {
    const first = execution.attempt === 1;
    const ttlMs = this.holdTtlMs(missed);
    const plan = planOf(
      execution.attempt,
      missed.flatMap((product) => product.possibleCalls),
    );
    const hold = { accountId, executionId: execution.id, amount: cost, plan };
    let denial: Denial | undefined;
    try {
      denial = await this.billing.hold({ ...hold, ttlMs, first });
    } catch (error) {
      if (!(error instanceof DatabaseUnavailableError)) throw error;
      if (first) {
        void this.billing.release({ ...hold, attempt: 1, calls: [] }, ttlMs, LATE_ARRIVAL_MS);
        throw error;
      }
      throw new ApiError(
        'internal_error',
        'The database is unavailable. Send the request again with the same key.',
      );
    }

    const sentNothing = first || products.every((product) => product.isLocal);
    if (denial && sentNothing) refuse(execution, errorOfDenial(denial, this.currency.code));
    return denial ? undefined : hold;
  }

  private holdTtlMs(missed: Product[]): number {
    return Math.max(0, ...missed.map((product) => product.deadlineMs)) + this.settings.leaseMs;
  }

  private chargeAndRespond(
    execution: Execution,
    { identifier, products }: ResolvedRequest,
    checks: Check[],
    bill: Omit<Bill, 'charges'>,
  ): Verification {
    const charges: Charge[] = [];
    const results = products.map(({ id: product, price }, index) => {
      const { finding, cached } = checks[index]!;
      const { status, verdict, checked_at, details, vendor } = finding;
      if (status === 'settled') charges.push({ product, amount: -price, cached, vendor });
      const charged = formatMoney(status === 'settled' ? price : 0n);
      return { product, status, verdict, cached, charged, checked_at, details };
    });
    const vendors =
      charges.length < results.length
        ? Object.fromEntries(results.map(({ product }, index) => [product, checks[index]!.finding.vendor]))
        : undefined;
    this.billing.charge(execution, { charges, vendors, onCharged: () => this.tally.add(results), ...bill });
    const charged = formatMoney(-sumMoney(charges.map(({ amount }) => amount)));
    return { id: execution.id, identifier, charged, currency: this.currency.code, results };
  }
}
