import { ApiProperty } from '@nestjs/swagger';
import { KeyUsageDto, PeriodDto, UsageTotalDto } from '../../billing/billing.dto.js';
import { VENDOR_OUTCOMES, type VendorOutcome } from '../../billing/vendor-calls.js';
import { ApiCount, ApiCurrency, ApiMoney } from '../../platform/openapi/decorators.js';
import { ApiAccountId } from './fields.js';

class ProductUsageDto extends UsageTotalDto {
  @ApiProperty()
  product!: string;
}

export class AccountUsageDto extends UsageTotalDto {
  @ApiAccountId()
  account!: string;

  @ApiProperty()
  name!: string;

  @ApiProperty({ type: String, enum: ['active', 'suspended'], description: 'As it is now.' })
  status!: 'active' | 'suspended';

  @ApiMoney('As the first day began.')
  opening_balance!: string;

  @ApiMoney('Top-ups and adjustments.')
  credited!: string;

  @ApiMoney('The opening balance, plus what was credited, less the spend.')
  closing_balance!: string;

  @ApiProperty({ type: [ProductUsageDto] })
  products!: ProductUsageDto[];

  @ApiProperty({ type: [KeyUsageDto] })
  keys!: KeyUsageDto[];
}

export class AdminUsageDto extends PeriodDto {
  @ApiProperty({ type: [AccountUsageDto], description: 'One for every account.' })
  rows!: AccountUsageDto[];

  @ApiProperty()
  total!: UsageTotalDto;

  @ApiCurrency()
  currency!: string;
}

export class VendorCallsRowDto {
  @ApiProperty({ format: 'date' })
  day!: string;

  @ApiProperty()
  vendor!: string;

  @ApiProperty()
  product!: string;

  @ApiAccountId()
  account!: string;

  @ApiProperty({
    type: String,
    enum: VENDOR_OUTCOMES,
    description:
      '`refused`: the vendor said that it did nothing. `in_doubt`: at most this many more were sent, by attempts that were cut off or are still running.',
  })
  outcome!: VendorOutcome;

  @ApiCount('Requests to the vendor.')
  calls!: number;
}

export class VendorCallsDto extends PeriodDto {
  @ApiProperty({ type: [VendorCallsRowDto] })
  rows!: VendorCallsRowDto[];
}
