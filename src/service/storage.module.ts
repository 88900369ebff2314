import { Global, Module } from '@nestjs/common';
import { TypeOrmModule } from '@nestjs/typeorm';
import { DataSource } from 'typeorm';
import { IdempotencyEngine, IdempotencyModule } from '../index.js';
import { Database } from '../shared/mysql/database.js';
import { setUpSessions } from '../shared/mysql/sibling.js';
import { AccountsModule } from './accounts/accounts.module.js';
import type { AuthenticatedRequest } from './accounts/api-key.guard.js';
import { AdminModule } from './admin/admin.module.js';
import { BillingModule } from './billing/billing.module.js';
import { dataSourceOptions } from './platform/schema.js';
import { Settings } from './platform/settings.js';
import { SettingsModule } from './platform/settings.module.js';

/**
 * How long an operator's change waits for a lock. By default, MySQL would wait 50 s for a row lock, and a year for a
 * table lock.
 */
const LOCK_WAIT_S = 5;

/** All of the service that needs only MySQL. Commands run on this alone, without a catalogue. */
@Global()
@Module({
  imports: [
    SettingsModule,
    TypeOrmModule.forRootAsync({
      inject: [Settings],
      useFactory: ({ database }: Settings) => ({ ...dataSourceOptions(database), retryAttempts: 1 }),
      dataSourceFactory: async (options) =>
        setUpSessions(await new DataSource(options!).initialize(), LOCK_WAIT_S),
    }),
    IdempotencyModule.forRootAsync({
      inject: [Settings],
      useFactory: ({ leaseMs, maxInFlight, retentionMs, encryption, watch }: Settings) => ({
        scope: (request: AuthenticatedRequest) => request.caller.scope,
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
  // The service shares the library's pool, which the library closes.
  providers: [
    {
      provide: Database,
      inject: [IdempotencyEngine],
      useFactory: ({ database }: IdempotencyEngine) => database,
    },
  ],
  exports: [Database, AccountsModule, BillingModule, AdminModule],
})
export class StorageModule {}
