import { Module, type OnApplicationShutdown } from '@nestjs/common';
import { Catalog } from '../catalog/index.js';
import { Settings } from '../platform/settings.js';
import { loadCatalog, VendorRouter } from '../vendors/index.js';
import { CheckService } from './check.service.js';
import { FindingCache } from './finding-cache.js';
import { ResultTally } from './result-tally.js';
import { VerificationController } from './verification.controller.js';
import { VerificationService } from './verification.service.js';

@Module({
  controllers: [VerificationController],
  providers: [
    {
      provide: Catalog,
      inject: [Settings],
      useFactory: ({ productsFile, env }: Settings) => loadCatalog(productsFile, env),
    },
    {
      provide: VendorRouter,
      inject: [Catalog, Settings],
      useFactory: (catalog: Catalog, { env }: Settings) => new VendorRouter(catalog, env),
    },
    CheckService,
    FindingCache,
    ResultTally,
    VerificationService,
  ],
  exports: [Catalog, ResultTally, VendorRouter, VerificationService],
})
export class VerificationModule implements OnApplicationShutdown {
  constructor(private readonly router: VendorRouter) {}

  onApplicationShutdown(): Promise<void> {
    return this.router.close();
  }
}
