import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { IdempotencyService, plannedWrite, type Execution } from '../../index.js';
import { TEST_RATE_LIMIT, TEST_RETENTION_MS } from '../accounts/api-key.js';
import { NO_ACCOUNT } from '../accounts/authenticator.js';
import { errorOfDenial } from '../billing/admission.js';
import { insertNotes, type CallNote } from '../billing/call-notes.js';
import { Currency } from '../billing/currency.js';
import type { Micros } from '../billing/money.js';
import { VERDICTS } from '../catalog/index.js';
import { ApiError } from '../platform/api/api-error.js';
import type { ResolvedRequest, Verification } from '../verification/verification.js';
import { costOf, noRoute, refuse, requireWithin } from '../verification/verification.service.js';
import { SLOW_MS, type Scenario } from './scenarios.js';

const UNSETTLED_REASONS = { unknown: 'no_verdict', failed: 'timeout' };

const saveNotes = plannedWrite((notes: CallNote[]) => ({
  statements: [insertNotes(notes, TEST_RETENTION_MS).text],
}));

/** Answers the calls of test keys. It has no way to a vendor, the cache or the ledger. */
@Injectable()
export class TestCallsService {
  /** The calls of each account in its current second. */
  private readonly windows = new LRUCache<number, number>({ max: 10_000, ttl: 1000, noUpdateTTL: true });

  constructor(
    private readonly idempotency: IdempotencyService,
    private readonly currency: Currency,
  ) {}

  async verify(
    execution: Execution,
    accountId: number,
    { identifier, products }: ResolvedRequest,
    scenario: Scenario,
    maxCharge?: Micros,
  ): Promise<Verification> {
    const { code: currency } = this.currency;
    requireWithin(maxCharge, execution, products, this.currency);
    if (!this.admit(accountId) || (scenario === 'rate-limited' && (await this.isFirstTry(execution))))
      refuse(execution, errorOfDenial({ reason: 'rate_limited' }, currency));
    if (scenario === 'unavailable' && (await this.isFirstTry(execution)))
      refuse(execution, noRoute(products[0]!));
    if (scenario === 'no-funds')
      refuse(
        execution,
        errorOfDenial({ reason: 'insufficient_funds', cost: costOf(products), available: 0n }, currency),
      );
    if (scenario === 'erased')
      throw new ApiError('idempotency_response_erased', 'The response to this key has been erased.');
    if (scenario === 'slow') await sleep(SLOW_MS);

    const finding =
      scenario === 'unknown' || scenario === 'failed'
        ? { status: scenario, verdict: null, details: { reason: UNSETTLED_REASONS[scenario] } }
        : {
            status: 'settled' as const,
            verdict: VERDICTS.find((verdict) => verdict === scenario) ?? 'valid',
            details: {},
          };
    const result = {
      ...finding,
      cached: scenario === 'cached',
      charged: '0',
      checked_at: new Date().toISOString(),
    };
    execution.onCommit(saveNotes, {
      accountId: NO_ACCOUNT,
      executionId: execution.id,
      idempotencyKey: execution.key,
      vendors: {},
    });
    const results = products.map(({ id }) => ({ product: id, ...result }));
    return { id: execution.id, test: true, identifier, charged: '0', currency, results };
  }

  private admit(accountId: number): boolean {
    const calls = (this.windows.get(accountId) ?? 0) + 1;
    this.windows.set(accountId, calls);
    return calls <= TEST_RATE_LIMIT;
  }

  /** A refusal leaves its key free, as a live one does. So a second record, which every instance sees, remembers the try. */
  private async isFirstTry({ scope, key }: Execution): Promise<boolean> {
    let isFirst = false;
    const options = { scope: `refused ${scope}`, key, retentionMs: TEST_RETENTION_MS, resumable: true };
    await this.idempotency.run(options, () => (isFirst = true));
    return isFirst;
  }
}
