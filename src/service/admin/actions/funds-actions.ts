import { randomUUID } from 'node:crypto';
import { Injectable } from '@nestjs/common';
import { IdempotencyService } from '../../../index.js';
import { cleanName, parseText } from '../../accounts/account-name.js';
import { AccountsService } from '../../accounts/accounts.service.js';
import { Currency } from '../../billing/currency.js';
import { LedgerReader } from '../../billing/ledger-reader.js';
import { formatMoney, parseMoney, parseSignedMoney, sumMoney } from '../../billing/money.js';
import { ApiError, invalidRequest, parsed } from '../../platform/api/api-error.js';
import type { AdjustmentDto, CreditDto, RefundDto, RefundRequestDto, TopUpDto } from '../dto/funds.dto.js';
import { spellingsOf } from '../explain/explainer.js';
import type { Details } from '../log/changes.js';
import { OperatorLog, type Actor } from '../log/operator-log.js';

const MAX_REFERENCE_BYTES = 191;

function readReference(typed: string): string {
  const text = cleanName(typed);
  if (text !== '' && text.isWellFormed() && Buffer.byteLength(text) <= MAX_REFERENCE_BYTES) return text;
  throw invalidRequest(`reference: A reference must have 1 to ${MAX_REFERENCE_BYTES} bytes.`);
}

@Injectable()
export class FundsActions {
  constructor(
    private readonly accounts: AccountsService,
    private readonly currency: Currency,
    private readonly idempotency: IdempotencyService,
    private readonly ledger: LedgerReader,
    private readonly log: OperatorLog,
  ) {}

  async topUp(actor: Actor, account: string, request: TopUpDto): Promise<CreditDto> {
    const amount = parsed('amount', parseMoney, request.amount);
    if (amount === 0n) throw invalidRequest('amount: A top-up must be above zero.');
    const reference = readReference(request.reference);
    return this.credit(actor, account, 'top_up', { amount: formatMoney(amount), reference });
  }

  async adjust(actor: Actor, account: string, request: AdjustmentDto): Promise<CreditDto> {
    const amount = parsed('amount', parseSignedMoney, request.amount);
    if (amount === 0n) throw invalidRequest('amount: An adjustment cannot be zero.');
    const reason = parsed('reason', (text) => parseText(text, 'A reason'), request.reason);
    const reference = readReference(request.reference ?? randomUUID());
    return this.credit(actor, account, 'adjust', { amount: formatMoney(amount), reference, reason });
  }

  async refund(actor: Actor, account: string, { call, product }: RefundRequestDto): Promise<RefundDto> {
    const { id } = await this.accounts.find(account);
    const verification = await this.findVerification(id, call);
    const refunds = await this.log.transaction(actor, id, (session) =>
      session.change('refund', id, { verification_id: verification, product }),
    );
    return {
      ...(await this.fundsOf(id)),
      verification_id: verification,
      refunded: formatMoney(sumMoney(refunds.map(({ amount, made }) => (made ? amount : 0n)))),
      charges: refunds.map((charge) => ({
        product: charge.product,
        amount: formatMoney(charge.amount),
        refunded_before: !charge.made,
      })),
    };
  }

  private async credit<Name extends 'top_up' | 'adjust'>(
    actor: Actor,
    account: string,
    action: Name,
    details: Details[Name],
  ): Promise<CreditDto> {
    const { id } = await this.accounts.find(account);
    const credited: boolean = await this.log.transaction(actor, id, async (session) => {
      await this.currency.assertUnchanged(session);
      return session.change(action, id, details);
    });
    return { ...(await this.fundsOf(id)), reference: details.reference, amount: details.amount, credited };
  }

  private async fundsOf(id: number) {
    const { balance, held } = await this.accounts.find(id);
    return { account: String(id), available: formatMoney(balance - held), currency: this.currency.code };
  }

  /**
   * The id of the one call that `call` names, as an idempotency key or an id. It refuses text that names two: a key
   * that expired and was used again, or a key that is also another call's id.
   */
  private async findVerification(accountId: number, call: string): Promise<string> {
    const [key] = spellingsOf(call) as [Buffer];
    const record = await this.idempotency.inspect({ scope: accountId, key });
    const entries = [
      ...(await this.ledger.ofExecutions([[accountId, call.trim().toLowerCase()]])),
      ...(await this.ledger.ofExecutions(record ? [[accountId, record.executionId]] : [])),
      ...(await this.ledger.ofKeys([[accountId, key]])),
    ];
    const ids = [...new Set(entries.map(({ reference }) => reference))];
    if (ids.length === 0) {
      throw new ApiError('not_found', `Account ${accountId} has no charge with that key or id.`);
    }
    if (ids.length > 1) throw invalidRequest(`That names more than one call. Give one id: ${ids.join(', ')}`);
    return ids[0]!;
  }
}
