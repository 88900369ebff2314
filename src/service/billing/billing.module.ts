import { Module } from '@nestjs/common';
import { AccountsModule } from '../accounts/accounts.module.js';
import { BalanceController } from './balance.controller.js';
import { BillingService } from './billing.service.js';
import { LedgerReader } from './ledger-reader.js';
import { StatementController } from './statement.controller.js';

@Module({
  imports: [AccountsModule],
  controllers: [BalanceController, StatementController],
  providers: [BillingService, LedgerReader],
  exports: [BillingService, LedgerReader],
})
export class BillingModule {}
