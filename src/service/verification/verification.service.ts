import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, type OnModuleDestroy } from '@nestjs/common';
import { Settings } from '../platform/settings.js';
import { ApiError } from '../platform/api/api-error.js';
import { BillingService, type Charge, type HoldResult } from '../billing/billing.service.js';
import { Currency } from '../billing/currency.js';
import { formatMoney, sumMoney, type Micros } from '../billing/money.js';
import { planOf } from '../billing/vendor-calls.js';
import { Catalog, type Product } from '../catalog/index.js';
import type { Execution } from '../../index.js';
import { DEADLINE_MS } from '../../shared/mysql/database.js';
import { DatabaseUnavailableError } from '../../shared/mysql/errors.js';
import { VendorRouter, type SentCall } from '../vendors/index.js';
import { CheckService, failedCheck, type Check } from './check.service.js';
import type { ResolvedRequest, Verification } from './verification.js';

const RELEASE_RETRY_MS = 250;

function refuse(execution: Execution, error: ApiError): never {
  execution.release();
  throw error;
}

function costOf(products: readonly Product[]): Micros {
  return sumMoney(products.map((product) => product.price));
}

function noRoute(product: Product): ApiError {
  return new ApiError(
    'realtime_route_unavailable',
    `${product.id} has no usable route now. Nothing was sent: resend later with the same key.`,
  );
}

/**
 * A 402, 429 or 503 promises that nothing was sent. Only a first attempt can know that, so a later one
 * is never refused: it answers 200, with `failed` for what it cannot check.
 */
@Injectable()
export class VerificationService implements OnModuleDestroy {
  /** Calls refused for want of a route since the process started, by the product that the refusal named. */
  readonly unrouted = new Map<string, number>();
  private closing = false;
  private readonly maxCallCost: Micros;

  constructor(
    catalog: Catalog,
    private readonly checkService: CheckService,
    private readonly router: VendorRouter,
    private readonly billing: BillingService,
    private readonly currency: Currency,
    private readonly settings: Settings,
  ) {
    this.maxCallCost = costOf(catalog.products);
  }

  async verify(execution: Execution, accountId: number, request: ResolvedRequest): Promise<Verification> {
    const { products } = request;
    const first = execution.attempt === 1;
    const hits = await this.checkService.lookUp(accountId, request);
    const missed = products.filter((_, index) => !hits[index]);
    const unroutable =
      first && missed.find((product) => !this.checkService.hasRoute(accountId, product, request));
    if (unroutable) this.refuseUnrouted(execution, unroutable);

    if (!(await this.hold(execution, accountId, products, missed))) {
      return this.chargeAndRespond(
        execution,
        accountId,
        request,
        products.map(() => failedCheck({ reason: 'insufficient_funds' })),
      );
    }

    const sent: SentCall[] = [];
    // Every check gets to save its answer before another's failure ends the attempt.
    const checking = products.map((product, index) =>
      this.checkService.check(execution, accountId, product, request, hits[index], sent),
    );
    if (checking.length > 1) await Promise.allSettled(checking);
    const checks = await Promise.all(checking);

    const unsent = first && products.find((_, index) => checks[index]!.unsent);
    if (unsent && !checks.some((check, index) => this.reachedVendor(products[index]!, check))) {
      const releasing = this.releaseHold(execution, accountId, this.holdTtlMs(missed), sent);
      await Promise.race([releasing, sleep(DEADLINE_MS, null, { ref: false })]);
      this.refuseUnrouted(execution, unsent);
    }
    return this.chargeAndRespond(execution, accountId, request, checks, sent);
  }

  onModuleDestroy(): void {
    this.closing = true;
  }

  private refuseUnrouted(execution: Execution, product: Product): never {
    this.unrouted.set(product.id, (this.unrouted.get(product.id) ?? 0) + 1);
    refuse(execution, noRoute(product));
  }

  /** Resolves to false if a later attempt finds its hold expired and the funds spent. */
  private async hold(
    execution: Execution,
    accountId: number,
    products: Product[],
    missed: Product[],
  ): Promise<boolean> {
    const first = execution.attempt === 1;
    const key = { accountId, executionId: execution.id };
    const instant = missed.every((product) => this.router.deadlineMs(product) === 0);
    if (first && instant && this.billing.trySkipHold(key, this.maxCallCost)) return true;

    const amount = costOf(products);
    const ttlMs = this.holdTtlMs(missed);
    const plan = planOf(
      execution.attempt,
      missed.flatMap((product) => this.router.possibleCalls(product)),
    );
    let result: HoldResult;
    try {
      result = await this.billing.hold({ ...key, amount, ttlMs, first, plan });
    } catch (error) {
      if (!(error instanceof DatabaseUnavailableError)) throw error;
      if (first) {
        // The hold may have been committed all the same.
        void this.releaseHold(execution, accountId, ttlMs);
        throw error;
      }
      throw new ApiError(
        'internal_error',
        'The database is unavailable. Send the request again with the same key.',
      );
    }

    if (!first || result.status === 'held') return result.status === 'held';
    refuse(
      execution,
      result.status === 'insufficient_funds'
        ? new ApiError(
            'insufficient_funds',
            `This call can cost ${formatMoney(amount)} ${this.currency.code}, and ${formatMoney(result.available)} is available.`,
          )
        : new ApiError(
            'realtime_rate_limited',
            'This account is over its rate limit. Nothing was sent: wait, then resend with the same key.',
          ),
    );
  }

  private holdTtlMs(missed: Product[]): number {
    return Math.max(0, ...missed.map((product) => this.router.deadlineMs(product))) + this.settings.leaseMs;
  }

  /**
   * A retry of a refused call is a new execution, which could get a 402 while this one's hold remains.
   * So this keeps trying through an outage, until the hold would have expired.
   */
  private async releaseHold(
    execution: Execution,
    accountId: number,
    ttlMs: number,
    sent: SentCall[] = [],
  ): Promise<void> {
    const until = performance.now() + ttlMs;
    do {
      try {
        return await this.billing.release({
          accountId,
          executionId: execution.id,
          report: { attempt: execution.attempt, calls: sent },
        });
      } catch {
        await sleep(RELEASE_RETRY_MS, null, { ref: false });
      }
    } while (!this.closing && performance.now() < until);
  }

  private reachedVendor(product: Product, check: Check): boolean {
    return !check.cached && !check.unsent && !this.router.isLocal(product);
  }

  private chargeAndRespond(
    execution: Execution,
    accountId: number,
    request: ResolvedRequest,
    checks: Check[],
    sent: SentCall[] = [],
  ): Verification {
    const charges: Charge[] = [];
    const results = request.products.map(({ id: product, price }, index) => {
      const { finding, cached } = checks[index]!;
      const { status, verdict, checked_at, details } = finding;
      if (status === 'settled') charges.push({ product, price, cached });
      const charged = formatMoney(status === 'settled' ? price : 0n);
      return { product, status, verdict, cached, charged, checked_at, details };
    });
    this.billing.charge(execution, accountId, charges, sent);
    const charged = formatMoney(sumMoney(charges.map((charge) => charge.price)));
    return {
      id: execution.id,
      identifier: request.identifier,
      charged,
      currency: this.currency.code,
      results,
    };
  }
}
