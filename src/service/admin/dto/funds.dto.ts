import { ApiProperty } from '@nestjs/swagger';
import { ApiCurrency, ApiMoney, OptionalField } from '../../platform/openapi/decorators.js';
import { ApiAccountId, ApiRequest, IsString } from './fields.js';

@ApiRequest({ amount: '25', reference: 'INV-1042' })
export class TopUpDto {
  @ApiMoney('Above zero.')
  @IsString('25')
  amount!: string;

  @ApiProperty({ description: 'Names the payment. Each is credited once.' })
  @IsString('INV-1042')
  reference!: string;
}

@ApiRequest({ amount: '-5', reason: 'INV-1042 was for 20' })
export class AdjustmentDto {
  @ApiMoney('Negative to take funds back.')
  @IsString('-25')
  amount!: string;

  @ApiProperty({ description: "It is shown in the account's ledger." })
  @IsString('INV-1042 was for 100')
  reason!: string;

  @OptionalField('With one, the adjustment is made once, under any idempotency key.', IsString('INV-1042'))
  reference?: string;
}

@ApiRequest({ call: 'order-1042' })
export class RefundRequestDto {
  @ApiProperty({ description: "The call's idempotency key, or the `id` of its response." })
  @IsString('order-1042')
  call!: string;

  @OptionalField('Refunds this product only.', IsString('phone.format'))
  product?: string;
}

export class FundsDto {
  @ApiAccountId()
  account!: string;

  @ApiMoney('What the account can spend afterwards.')
  available!: string;

  @ApiCurrency()
  currency!: string;
}

export class CreditDto extends FundsDto {
  @ApiProperty()
  reference!: string;

  @ApiMoney('As asked.')
  amount!: string;

  @ApiProperty({ description: 'False if this reference was used before, so that nothing changed.' })
  credited!: boolean;
}

class RefundedChargeDto {
  @ApiProperty()
  product!: string;

  @ApiMoney('What it cost.')
  amount!: string;

  @ApiProperty()
  refunded_before!: boolean;
}

export class RefundDto extends FundsDto {
  @ApiProperty({ format: 'uuid' })
  verification_id!: string;

  @ApiMoney('What this request gave back.')
  refunded!: string;

  @ApiProperty({ type: [RefundedChargeDto] })
  charges!: RefundedChargeDto[];
}
