import { Body, Controller, Param, Post } from '@nestjs/common';
import { ApiCreatedResponse, ApiOperation, ApiParam } from '@nestjs/swagger';
import { Idempotent } from '../../../index.js';
import { DtoPipe } from '../../platform/api/validation.pipe.js';
import { ApiWriteErrors } from '../../platform/openapi/decorators.js';
import { FundsActions } from '../actions/funds-actions.js';
import { parseAdjustment, parseReason, parseReference, parseTopUp } from '../actions/inputs.js';
import { ACCOUNT_PARAM, parsed } from '../dto/fields.js';
import { AdjustmentDto, CreditDto, RefundDto, RefundRequestDto, TopUpDto } from '../dto/funds.dto.js';
import { ADMIN_WRITES, RequestActor, RequiresAdminToken } from './admin.guard.js';

@Controller('admin/accounts/:id')
@RequiresAdminToken()
@ApiParam(ACCOUNT_PARAM)
export class FundsController {
  constructor(private readonly funds: FundsActions) {}

  @Post('top-ups')
  @Idempotent(ADMIN_WRITES)
  @ApiOperation({ summary: 'Add funds, once for each reference' })
  @ApiCreatedResponse({ description: 'The top-up.', type: CreditDto })
  @ApiWriteErrors('reference_in_use', 'currency_changed')
  createTopUp(
    @RequestActor() actor: string,
    @Param('id') account: string,
    @Body(new DtoPipe(TopUpDto)) body: TopUpDto,
  ): Promise<CreditDto> {
    const amount = parsed('amount', parseTopUp, body.amount);
    return this.funds.topUp(actor, account, amount, parsed('reference', parseReference, body.reference));
  }

  @Post('adjustments')
  @Idempotent(ADMIN_WRITES)
  @ApiOperation({ summary: 'Correct a balance with a new ledger entry' })
  @ApiCreatedResponse({ description: 'The adjustment.', type: CreditDto })
  @ApiWriteErrors('insufficient_funds', 'reference_in_use', 'currency_changed')
  createAdjustment(
    @RequestActor() actor: string,
    @Param('id') account: string,
    @Body(new DtoPipe(AdjustmentDto)) body: AdjustmentDto,
  ): Promise<CreditDto> {
    return this.funds.adjust(actor, account, {
      amount: parsed('amount', parseAdjustment, body.amount),
      reason: parsed('reason', parseReason, body.reason),
      reference: parsed('reference', parseReference, body.reference),
    });
  }

  @Post('refunds')
  @Idempotent(ADMIN_WRITES)
  @ApiOperation({ summary: "Give back a call's charges, once each" })
  @ApiCreatedResponse({ description: 'The refund.', type: RefundDto })
  @ApiWriteErrors()
  createRefund(
    @RequestActor() actor: string,
    @Param('id') account: string,
    @Body(new DtoPipe(RefundRequestDto)) body: RefundRequestDto,
  ): Promise<RefundDto> {
    return this.funds.refund(actor, account, body);
  }
}
