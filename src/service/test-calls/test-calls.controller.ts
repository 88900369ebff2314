import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, HttpCode, Post, Req, UseInterceptors } from '@nestjs/common';
import { RouteConstraints } from '@nestjs/platform-fastify';
import { ApiExcludeController } from '@nestjs/swagger';
import type { FastifyInstance } from 'fastify';
import { LRUCache } from 'lru-cache';
import {
  CurrentExecution,
  IdempotencyService,
  Idempotent,
  plannedWrite,
  type Execution,
} from '../../index.js';
import { CurrentCaller, RequiresApiKey } from '../accounts/api-key.guard.js';
import { isTestKey, TEST_RATE_LIMIT, TEST_RETENTION_MS } from '../accounts/api-key.js';
import { NO_ACCOUNT, type Caller } from '../accounts/authenticator.js';
import { errorOfDenial } from '../billing/admission.js';
import { insertNotes, type NewNote } from '../billing/call-notes.js';
import { Currency } from '../billing/currency.js';
import { VERDICTS } from '../catalog/index.js';
import { ApiError } from '../platform/api/api-error.js';
import { bearerOf } from '../platform/api/bearer.js';
import {
  PipedRequest,
  ResolveRequestPipe,
  type ResolvedRequest,
} from '../verification/resolve-request.pipe.js';
import { labelOf } from '../verification/stored-verification.js';
import type { Verification } from '../verification/verification.dto.js';
import { noRoute, refuse } from '../verification/verification.service.js';
import { LostAnswerInterceptor, type TestRequest } from './lost-answer.interceptor.js';
import { scenarioOf, SLOW_MS } from './scenarios.js';

const UNSETTLED_REASONS = { unknown: 'no_verdict', failed: 'timeout' };

const saveNotes = plannedWrite((notes: NewNote[]) => ({ statements: [insertNotes(notes).text] }));

/** Lets Fastify choose between two handlers of one path by the kind of API key. */
export function routeTestKeys(server: FastifyInstance): void {
  server.addConstraintStrategy({
    name: 'apiKey',
    storage: () => new Map() as never,
    deriveConstraint: (request) => (isTestKey(bearerOf(request)) ? 'test' : 'live'),
  });
}

/**
 * Answers the calls of test keys, with no way to a vendor, the cache or the ledger. They have a handler of their own,
 * because retention is an option of the route.
 */
@Controller('v1')
@RequiresApiKey()
@ApiExcludeController()
export class TestCallsController {
  /** The calls of each account in its current second. */
  private readonly windows = new LRUCache<number, number>({ max: 10_000, ttl: 1000, noUpdateTTL: true });

  constructor(
    private readonly idempotency: IdempotencyService,
    private readonly currency: Currency,
  ) {}

  @Post('verifications')
  @RouteConstraints({ apiKey: 'test' })
  @HttpCode(200)
  @Idempotent({ resumable: true, describe: labelOf, retentionMs: TEST_RETENTION_MS })
  @UseInterceptors(LostAnswerInterceptor)
  async createTestVerification(
    @PipedRequest(ResolveRequestPipe) { identifier, products, cost }: ResolvedRequest,
    @CurrentCaller() { accountId }: Caller,
    @CurrentExecution() execution: Execution,
    @Req() request: TestRequest,
  ): Promise<Verification> {
    const scenario = scenarioOf(products[0]!.identifier, identifier);
    const { code: currency } = this.currency;
    if (!this.admit(accountId) || (scenario === 'rate-limited' && (await this.isFirstTry(execution))))
      refuse(execution, errorOfDenial({ reason: 'rate_limited' }, currency));
    if (scenario === 'unavailable' && (await this.isFirstTry(execution)))
      refuse(execution, noRoute(products[0]!));
    if (scenario === 'no-funds')
      refuse(execution, errorOfDenial({ reason: 'insufficient_funds', cost, available: 0n }, currency));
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
      scope: execution.scope,
      idempotencyKey: execution.key,
      vendors: {},
    });
    request.scenario = scenario;
    const results = products.map(({ id }) => ({ product: id, ...result }));
    return { id: execution.id, test: true, identifier, charged: '0', currency, results };
  }

  private admit(accountId: number): boolean {
    const calls = (this.windows.get(accountId) ?? 0) + 1;
    this.windows.set(accountId, calls);
    return calls <= TEST_RATE_LIMIT;
  }

  /**
   * Whether this is the first request with this key. A refusal frees the key, as it does for a live call. So the try is
   * recorded under a second scope, where every instance sees it.
   */
  private async isFirstTry({ scope, key }: Execution): Promise<boolean> {
    let isFirst = false;
    const options = { scope: `refused ${scope}`, key, retentionMs: TEST_RETENTION_MS, resumable: true };
    await this.idempotency.run(options, () => (isFirst = true));
    return isFirst;
  }
}
