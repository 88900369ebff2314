import { Module } from '@nestjs/common';
import { AdminApiModule } from './service/admin/api/admin-api.module.js';
import { ConsoleModule } from './service/admin/console/console.module.js';
import { MetricsModule } from './service/platform/observability/metrics.module.js';
import { PlatformModule } from './service/platform/platform.module.js';
import { StorageModule } from './service/storage.module.js';
import { VerificationModule } from './service/verification/verification.module.js';

@Module({
  imports: [StorageModule, PlatformModule, VerificationModule, AdminApiModule, ConsoleModule, MetricsModule],
})
export class AppModule {}
