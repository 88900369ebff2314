import { Controller, Get, Header, Module, UseGuards } from '@nestjs/common';
import { prometheusContentType } from 'prom-client';
import { OperatorGuard } from '../api/operator.guard.js';
import { Metrics } from './metrics.js';

@Controller('metrics')
@UseGuards(OperatorGuard)
class MetricsController {
  constructor(private readonly metrics: Metrics) {}

  @Get()
  @Header('content-type', prometheusContentType)
  scrape(): Promise<string> {
    return this.metrics.registry.metrics();
  }
}

@Module({ controllers: [MetricsController], providers: [Metrics] })
export class MetricsModule {}
