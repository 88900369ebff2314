import { Controller, Get, Header, Module, UseGuards } from '@nestjs/common';
import { ApiExcludeController } from '@nestjs/swagger';
import { prometheusContentType } from 'prom-client';
import { VerificationModule } from '../../verification/verification.module.js';
import { OperatorGuard } from '../api/operator.guard.js';
import { HealthController } from '../health.controller.js';
import { Metrics } from './metrics.js';

@Controller('metrics')
@UseGuards(OperatorGuard)
@ApiExcludeController()
class MetricsController {
  constructor(private readonly metrics: Metrics) {}

  @Get()
  @Header('content-type', prometheusContentType)
  scrape(): Promise<string> {
    return this.metrics.scrape();
  }
}

@Module({
  imports: [VerificationModule],
  controllers: [HealthController, MetricsController],
  providers: [Metrics],
})
export class MonitoringModule {}
