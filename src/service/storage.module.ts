import { Global, Logger, Module, type OnApplicationShutdown } from '@nestjs/common';
import { TypeOrmModule } from '@nestjs/typeorm';
import { DataSource } from 'typeorm';
import { IdempotencyModule } from '../index.js';
import { Database } from '../shared/mysql/database.js';
import { forceAutocommit } from '../shared/mysql/sibling.js';
import { AccountsModule } from './accounts/accounts.module.js';
import type { AuthenticatedRequest } from './accounts/api-key.guard.js';
import { AdminModule } from './admin/admin.module.js';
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
      dataSourceFactory: async (options) => forceAutocommit(await new DataSource(options!).initialize()),
    }),
    IdempotencyModule.forRootAsync({
      inject: [Settings],
      useFactory: ({ leaseMs, maxInFlight, retentionMs, encryption, watch }: Settings) => ({
        scope: (request: AuthenticatedRequest) => request.accountId,
        migrate: false,
        leaseMs,
        maxInFlight,
        retentionMs,
        watch,
        ...encryption,
      }),
    }),
    AccountsModule,
    BillingModule,
    AdminModule,
  ],
  providers: [
    {
      provide: Database,
      inject: [DataSource],
      useFactory: (dataSource: DataSource) => Database.open(dataSource, new Logger('Database')),
    },
  ],
  exports: [Database, AccountsModule, BillingModule, AdminModule],
})
export class StorageModule implements OnApplicationShutdown {
  constructor(private readonly database: Database) {}

  onApplicationShutdown(): Promise<void> {
    return this.database.close();
  }
}
