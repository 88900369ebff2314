import { Module, type DynamicModule, type OnApplicationShutdown } from '@nestjs/common';
import { AccountsModule } from '../accounts/accounts.module.js';
import { BillingModule } from '../billing/billing.module.js';
import { Catalog } from '../catalog/index.js';
import { VendorRouter } from '../vendors/index.js';
import { Checker } from './checker.js';
import { ResultTally } from './result-tally.js';
import { VerificationController } from './verification.controller.js';
import { HOLD_GRACE_MS, VerificationService } from './verification.service.js';

export interface VerificationOptions {
  catalog: Catalog;
  /** Where vendors find their secrets. */
  env: NodeJS.ProcessEnv;
  holdGraceMs: number;
}

@Module({})
export class VerificationModule implements OnApplicationShutdown {
  static register({ catalog, env, holdGraceMs }: VerificationOptions): DynamicModule {
    return {
      module: VerificationModule,
      global: true,
      imports: [AccountsModule, BillingModule],
      controllers: [VerificationController],
      providers: [
        { provide: Catalog, useFactory: () => catalog },
        { provide: VendorRouter, useFactory: () => new VendorRouter(catalog, env) },
        { provide: HOLD_GRACE_MS, useValue: holdGraceMs },
        Checker,
        ResultTally,
        VerificationService,
      ],
      exports: [Catalog, ResultTally, VendorRouter],
    };
  }

  constructor(private readonly router: VendorRouter) {}

  onApplicationShutdown(): Promise<void> {
    return this.router.close();
  }
}
