import { Controller, Get, Header, Module, UseGuards } from '@nestjs/common';
import { ApiExcludeController } from '@nestjs/swagger';
import { prometheusContentType } from 'prom-client';
import { IdempotencyService } from '../../../index.js';
import { Database } from '../../../shared/mysql/database.js';
import { Catalog } from '../../catalog/index.js';
import { VendorRouter } from '../../vendors/index.js';
import { ResultTally } from '../../verification/result-tally.js';
import { VerificationModule } from '../../verification/verification.module.js';
import { OperatorGuard } from '../api/operator.guard.js';
import { HealthController } from '../health.controller.js';
import { Settings } from '../settings.js';
import { Metrics } from './metrics.js';

@Controller('metrics')
@UseGuards(OperatorGuard)
@ApiExcludeController()
class MetricsController {
  constructor(private readonly metrics: Metrics) {}

  @Get()
  @Header('content-type', prometheusContentType)
  scrape(): Promise<string> {
    return this.metrics.registry.metrics();
  }
}

@Module({
  imports: [VerificationModule],
  controllers: [HealthController, MetricsController],
  providers: [
    {
      provide: Metrics,
      inject: [Settings, IdempotencyService, VendorRouter, ResultTally, Database, Catalog],
      // Without an operator token nobody can read them, so none are collected.
      useFactory: ({ operatorToken }: Settings, ...sources: ConstructorParameters<typeof Metrics>) =>
        operatorToken ? new Metrics(...sources) : null,
    },
  ],
})
export class MonitoringModule {}
