import { Body, Controller, HttpCode, Post, Req, UseInterceptors } from '@nestjs/common';
import { RouteConstraints } from '@nestjs/platform-fastify';
import { ApiExcludeController } from '@nestjs/swagger';
import type { FastifyInstance } from 'fastify';
import { CurrentExecution, Idempotent, type Execution } from '../../index.js';
import { CurrentCaller, RequiresApiKey } from '../accounts/api-key.guard.js';
import { isTestKey, TEST_RETENTION_MS } from '../accounts/api-key.js';
import type { Caller } from '../accounts/authenticator.js';
import type { Micros } from '../billing/money.js';
import { bearerOf } from '../platform/api/bearer.js';
import { DtoPipe } from '../platform/api/validation.pipe.js';
import { MaxCharge } from '../verification/max-charge.decorator.js';
import { ResolveRequestPipe } from '../verification/resolve-request.pipe.js';
import { labelOf } from '../verification/stored-verification.js';
import { VerificationRequestDto } from '../verification/verification.dto.js';
import type { ResolvedRequest, Verification } from '../verification/verification.js';
import { LostAnswerInterceptor, type TestRequest } from './lost-answer.interceptor.js';
import { scenarioOf } from './scenarios.js';
import { TestCallsService } from './test-calls.service.js';

/** Lets Fastify choose between two handlers of one path by the kind of API key. */
export function routeTestKeys(server: FastifyInstance): void {
  server.addConstraintStrategy({
    name: 'apiKey',
    storage: () => new Map() as never,
    deriveConstraint: (request) => (isTestKey(bearerOf(request)) ? 'test' : 'live'),
  });
}

/** Test calls have a handler of their own, because retention is an option of the route. */
@Controller('v1')
@RequiresApiKey()
@ApiExcludeController()
export class TestCallsController {
  constructor(private readonly testCalls: TestCallsService) {}

  @Post('verifications')
  @RouteConstraints({ apiKey: 'test' })
  @HttpCode(200)
  @Idempotent({ resumable: true, describe: labelOf, retentionMs: TEST_RETENTION_MS })
  @UseInterceptors(LostAnswerInterceptor)
  async createTestVerification(
    @Body(new DtoPipe(VerificationRequestDto), ResolveRequestPipe) call: ResolvedRequest,
    @CurrentCaller() { accountId }: Caller,
    @CurrentExecution() execution: Execution,
    @Req() request: TestRequest,
    @MaxCharge() maxCharge?: Micros,
  ): Promise<Verification> {
    const scenario = scenarioOf(call.products[0]!.identifier, call.identifier);
    const verification = await this.testCalls.verify(execution, accountId, call, scenario, maxCharge);
    request.scenario = scenario;
    return verification;
  }
}
