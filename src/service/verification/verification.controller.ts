import { Controller, Get, HttpCode, Param, Post } from '@nestjs/common';
import {
  ApiBody,
  ApiExtraModels,
  ApiHeader,
  ApiOkResponse,
  ApiOperation,
  ApiTags,
  getSchemaPath,
} from '@nestjs/swagger';
import { Database } from '../../shared/mysql/database.js';
import { CurrentCaller, RequiresApiKey } from '../accounts/api-key.guard.js';
import { booksOf, type Caller } from '../accounts/authenticator.js';
import { findNote } from '../billing/call-notes.js';
import { Currency } from '../billing/currency.js';
import { LedgerReader } from '../billing/ledger-reader.js';
import { formatMoney } from '../billing/money.js';
import { Catalog } from '../catalog/index.js';
import {
  CurrentExecution,
  IdempotencyError,
  IdempotencyService,
  Idempotent,
  type Execution,
} from '../../index.js';
import { ApiError } from '../platform/api/api-error.js';
import { ApiErrors, ApiWriteErrors } from '../platform/openapi/decorators.js';
import { PipedRequest, ResolveRequestPipe, type ResolvedRequest } from './resolve-request.pipe.js';
import { labelOf, storedVerification } from './stored-verification.js';
import {
  CatalogDto,
  VerificationDto,
  VerificationRequestDto,
  type Verification,
} from './verification.dto.js';
import { VerificationService } from './verification.service.js';

/** Room for the most products that a call may ask for, each with the largest answer that a vendor may give. */
const MAX_RESPONSE_BYTES = 4 * 1024 * 1024;

@Controller('v1')
@RequiresApiKey()
@ApiTags('Verifications')
export class VerificationController {
  constructor(
    private readonly verifications: VerificationService,
    private readonly catalog: Catalog,
    private readonly currency: Currency,
    private readonly database: Database,
    private readonly idempotency: IdempotencyService,
    private readonly ledger: LedgerReader,
  ) {}

  @Post('verifications')
  @HttpCode(200)
  @Idempotent({ resumable: true, describe: labelOf, maxResponseBytes: MAX_RESPONSE_BYTES })
  @ApiOperation({
    summary: 'Check an identifier',
    description:
      'Checks the products side by side, and charges for those that settle. After a timeout or a 500, send the ' +
      'same body with the same key: it ends in one response and one charge. Never make a new key for a retry.',
  })
  @ApiHeader({
    name: 'Idempotency-Key',
    required: true,
    description: 'Names this piece of work within your account, in up to 191 bytes.',
    schema: { type: 'string', minLength: 1, maxLength: 191, example: 'order-1042' },
  })
  @ApiHeader({
    name: 'Max-Charge',
    required: false,
    description: 'Refuses the call if it can cost more than this amount. It is no part of the payload.',
  })
  @ApiBody({ type: VerificationRequestDto })
  @ApiExtraModels(VerificationDto)
  // With `type`, the library would add `replayed` a second time.
  @ApiOkResponse({
    description: 'The results, or a replay of them.',
    content: { 'application/json': { schema: { $ref: getSchemaPath(VerificationDto) } } },
  })
  @ApiWriteErrors(
    'insufficient_funds',
    'price_above_limit',
    'idempotency_response_erased',
    'request_too_large',
    'unsupported_media_type',
    'realtime_rate_limited',
    'realtime_route_unavailable',
  )
  createVerification(
    @PipedRequest(ResolveRequestPipe) request: ResolvedRequest,
    @CurrentCaller() caller: Caller,
    @CurrentExecution() execution: Execution,
  ): Promise<Verification> {
    if (caller.isTest) throw new Error('A test call was routed to the live handler');
    return this.verifications.verify(execution, caller, request);
  }

  @Get('verifications/:id')
  @ApiOperation({ summary: 'Read one of your calls again, for as long as its key is kept' })
  @ApiOkResponse({ description: 'The stored response, as a replay gives it.', type: VerificationDto })
  @ApiErrors('not_found')
  async getVerification(
    @CurrentCaller() caller: Caller,
    @Param('id') typed: string,
  ): Promise<VerificationDto> {
    const id = typed.toLowerCase();
    const accountId = booksOf(caller);
    const [entry] = await this.ledger.ofExecutions([[accountId, id]]);
    const key = entry?.idempotencyKey ?? (await findNote(this.database, [accountId], id))?.idempotencyKey;
    const details = key && (await this.idempotency.inspect({ scope: caller.scope, key }));
    // The key may have expired since, and been used for another call.
    const own = details?.executionId === id ? details : undefined;
    if (own?.unreadable) throw new IdempotencyError('idempotency_record_unreadable');
    const verification = own && storedVerification(own);
    if (!verification)
      throw new ApiError('not_found', 'You have no such call, or it has expired or been erased.');
    return { replayed: true, ...verification };
  }

  @Get('products')
  @ApiOperation({ summary: 'List the products and their prices' })
  @ApiOkResponse({ description: 'The catalogue.', type: CatalogDto })
  listProducts(): CatalogDto {
    const products = this.catalog.products.map(({ id, identifier, price, description, cacheTtlMs }) => ({
      id,
      identifier,
      price: formatMoney(price),
      description,
      cache_ttl_s: Math.max(...Object.values(cacheTtlMs)) / 1000,
    }));
    return { products, currency: this.currency.code };
  }
}
