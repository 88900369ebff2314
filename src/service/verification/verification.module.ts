import { Module } from '@nestjs/common';
import { Database } from '../../shared/mysql/database.js';
import { OperatorLog } from '../admin/log/operator-log.js';
import { logPrices } from '../admin/log/price-log.js';
import { Currency } from '../billing/currency.js';
import { Catalog } from '../catalog/index.js';
import { Settings } from '../platform/settings.js';
import { TestCallsController } from '../test-calls/test-calls.controller.js';
import { loadCatalog, VendorRouter } from '../vendors/index.js';
import { CheckService } from './check.service.js';
import { ResultTally } from './result-tally.js';
import { VerificationController } from './verification.controller.js';
import { VerificationService } from './verification.service.js';

@Module({
  controllers: [VerificationController, TestCallsController],
  providers: [
    {
      provide: Catalog,
      inject: [Settings, Database, OperatorLog, Currency],
      useFactory: async (
        { productsFile, env }: Settings,
        database: Database,
        log: OperatorLog,
        currency: Currency,
      ) => {
        const catalog = loadCatalog(productsFile, env);
        await logPrices(catalog, database, log, currency);
        return catalog;
      },
    },
    VendorRouter,
    CheckService,
    ResultTally,
    VerificationService,
  ],
  exports: [Catalog, ResultTally, VendorRouter, VerificationService],
})
export class VerificationModule {}
