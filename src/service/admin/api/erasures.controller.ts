import { Body, Controller, Logger, Post, Req, Res } from '@nestjs/common';
import { ApiAcceptedResponse, ApiHeader, ApiCreatedResponse, ApiOperation } from '@nestjs/swagger';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { IdempotencyError, IdempotencyService, readKeyHeader } from '../../../index.js';
import { atMost } from '../../../shared/mysql/deadline.js';
import { describeError } from '../../../shared/mysql/errors.js';
import { invalidRequest } from '../../platform/api/api-error.js';
import { ApiWriteErrors } from '../../platform/openapi/decorators.js';
import { formsOf, spellingTest } from '../../verification/identifier-forms.js';
import { Eraser } from '../actions/eraser.js';
import { ErasureDto, ErasureRequestDto } from '../dto/search.dto.js';
import { AdminSecret } from './admin-secret.js';
import { ADMIN_SCOPE, RequestActor, RequiresAdminToken, SCAN_MS } from './admin.guard.js';

/** How long an erasure waits for calls that are running. */
const WAIT_MS = 60_000;

/** An erasure reads every key, which can outlast a request. So it runs in the background, and requests poll it. */
@Controller('admin/erasures')
@RequiresAdminToken()
export class ErasuresController {
  private readonly logger = new Logger('Admin');

  constructor(
    private readonly eraser: Eraser,
    private readonly idempotency: IdempotencyService,
    private readonly secret: AdminSecret,
  ) {}

  @Post()
  @ApiOperation({ summary: 'Erase an identifier from the cache, saved steps and stored responses' })
  @ApiHeader({ name: 'Idempotency-Key', required: true, description: 'It must not hold the identifier.' })
  @ApiCreatedResponse({ description: 'The erasure has ended.', type: ErasureDto })
  @ApiAcceptedResponse({
    description: 'It goes on. After `Retry-After`, send the same request with the same key.',
    schema: {
      type: 'object',
      required: ['complete'],
      properties: { complete: { type: 'boolean', enum: [false] } },
    },
  })
  @ApiWriteErrors()
  async createErasure(
    @RequestActor() actor: string,
    @Req() request: FastifyRequest,
    @Body() body: ErasureRequestDto,
    @Res({ passthrough: true }) reply: FastifyReply,
  ): Promise<ErasureDto | { complete: false }> {
    const key = readKeyHeader(request);
    if (!key) throw new IdempotencyError('idempotency_key_required');
    const forms = formsOf(body.identifier, body);
    if (spellingTest(forms)(key.toString())) {
      throw invalidRequest('The Idempotency-Key is stored, so it must not hold the identifier.');
    }
    const erasure = await atMost(SCAN_MS, this.run(actor, key, forms));
    if (erasure?.replayed) reply.header('idempotent-replayed', 'true');
    if (erasure) return erasure;
    reply.status(202).header('retry-after', '1');
    return { complete: false };
  }

  /** Resolves to undefined while an earlier request's erasure is running. */
  private async run(actor: string, key: Buffer, forms: string[]): Promise<ErasureDto | undefined> {
    const options = { scope: ADMIN_SCOPE, key, payload: this.secret.digest(forms), resumable: true };
    let replayed = true;
    try {
      const erasure = await this.idempotency.run(options, () => {
        replayed = false;
        return this.eraser.erase(actor, forms, WAIT_MS);
      });
      return { ...erasure, replayed };
    } catch (error) {
      if (error instanceof IdempotencyError && error.code === 'request_in_progress') return undefined;
      // The request may have been answered with a 202 already, and then only the log shows this error.
      if (!replayed) this.logger.warn(`An erasure stopped before its end: ${describeError(error)}`);
      throw error;
    }
  }
}
