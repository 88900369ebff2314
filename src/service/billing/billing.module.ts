import { Module } from '@nestjs/common';
import { Database } from '../../shared/mysql/database.js';
import { AccountsModule } from '../accounts/accounts.module.js';
import { Settings } from '../platform/settings.js';
import { BillingService } from './billing.service.js';
import { Currency } from './currency.js';
import { LedgerReader } from './ledger-reader.js';
import { StatementController } from './statement.controller.js';

@Module({
  imports: [AccountsModule],
  controllers: [StatementController],
  providers: [
    BillingService,
    LedgerReader,
    {
      provide: Currency,
      inject: [Database, Settings],
      useFactory: (database: Database, { currency }: Settings) => Currency.open(database, currency),
    },
  ],
  exports: [BillingService, Currency, LedgerReader],
})
export class BillingModule {}
