import { Global, Logger, Module, type OnApplicationShutdown } from '@nestjs/common';
import { TypeOrmModule } from '@nestjs/typeorm';
import { DataSource } from 'typeorm';
import { IdempotencyModule } from '../index.js';
import { Database } from '../shared/mysql/database.js';
import { AccountsModule } from './accounts/accounts.module.js';
import type { AuthenticatedRequest } from './accounts/api-key.guard.js';
import { Auditor } from './admin/audit/auditor.js';
import { Explainer } from './admin/explain/explainer.js';
import { BillingModule } from './billing/billing.module.js';
import { dataSourceOptions } from './platform/schema.js';
import { Settings } from './platform/settings.js';
import { SettingsModule } from './platform/settings.module.js';

/** All of the service that needs only MySQL. Commands run on this alone, without a catalogue. */
@Global()
@Module({
  imports: [
    SettingsModule,
    TypeOrmModule.forRootAsync({
      inject: [Settings],
      useFactory: ({ database }: Settings) => ({ ...dataSourceOptions(database), retryAttempts: 1 }),
    }),
    IdempotencyModule.forRootAsync({
      inject: [Settings],
      useFactory: ({ leaseMs, maxInFlight, retentionMs, encryption }: Settings) => ({
        scope: (request: AuthenticatedRequest) => request.accountId,
        migrate: false,
        leaseMs,
        maxInFlight,
        retentionMs,
        ...encryption,
      }),
    }),
    AccountsModule,
    BillingModule,
  ],
  providers: [
    {
      provide: Database,
      inject: [DataSource],
      useFactory: (dataSource: DataSource) => Database.open(dataSource, new Logger('Database')),
    },
    Auditor,
    Explainer,
  ],
  exports: [Database, Explainer, AccountsModule, BillingModule],
})
export class StorageModule implements OnApplicationShutdown {
  constructor(private readonly database: Database) {}

  onApplicationShutdown(): Promise<void> {
    return this.database.close();
  }
}
