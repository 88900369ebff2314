import { Module } from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import { AdminApiModule } from './service/admin/api/admin-api.module.js';
import { ConsoleModule } from './service/admin/console/console.module.js';
import { ErrorFilter } from './service/platform/api/error.filter.js';
import { MonitoringModule } from './service/platform/observability/monitoring.module.js';
import { StorageModule } from './service/storage.module.js';
import { VerificationModule } from './service/verification/verification.module.js';

@Module({
  imports: [StorageModule, VerificationModule, AdminApiModule, ConsoleModule, MonitoringModule],
  providers: [{ provide: APP_FILTER, useClass: ErrorFilter }],
})
export class AppModule {}
