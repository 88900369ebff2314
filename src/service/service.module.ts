import { Module, type DynamicModule } from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import { ErrorFilter } from './platform/api/error.filter.js';
import { OPERATOR_TOKEN } from './platform/api/operator.guard.js';
import type { Catalog } from './catalog/index.js';
import { ConsoleModule } from './admin/console/console.module.js';
import { MetricsModule } from './platform/observability/metrics.module.js';
import { OpenApiController } from './platform/openapi/openapi.controller.js';
import { VerificationModule } from './verification/verification.module.js';
import { HealthController } from './platform/health.controller.js';
import type { Settings } from './platform/settings.js';
import { StorageModule } from './storage.module.js';

@Module({})
export class ServiceModule {
  static register(settings: Settings, catalog: Catalog): DynamicModule {
    return {
      module: ServiceModule,
      global: true,
      imports: [
        StorageModule.register(settings),
        ConsoleModule.register({ on: settings.operatorToken !== undefined }),
        VerificationModule.register({ catalog, env: settings.env, holdGraceMs: settings.leaseMs }),
        ...(settings.operatorToken ? [MetricsModule] : []),
      ],
      controllers: [HealthController, OpenApiController],
      providers: [
        { provide: APP_FILTER, useClass: ErrorFilter },
        { provide: OPERATOR_TOKEN, useValue: settings.operatorToken ?? null },
      ],
      exports: [OPERATOR_TOKEN],
    };
  }
}
