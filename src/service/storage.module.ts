import { Logger, Module, type DynamicModule, type OnApplicationShutdown } from '@nestjs/common';
import { TypeOrmModule } from '@nestjs/typeorm';
import { DataSource } from 'typeorm';
import { AccountsModule } from './accounts/accounts.module.js';
import type { AuthenticatedRequest } from './accounts/api-key.guard.js';
import { Auditor } from './admin/audit/auditor.js';
import { BillingModule } from './billing/billing.module.js';
import { RETENTION_MS } from './billing/billing.service.js';
import { IdempotencyModule } from '../index.js';
import { Database } from '../shared/mysql/database.js';
import { dataSourceOptions } from './platform/schema.js';
import type { Settings } from './platform/settings.js';

/** All of the service that needs only MySQL. Commands run on this alone, without a catalogue. */
@Module({})
export class StorageModule implements OnApplicationShutdown {
  static register({ database, leaseMs, maxInFlight, retentionMs, encryptionKeys }: Settings): DynamicModule {
    return {
      module: StorageModule,
      global: true,
      imports: [
        TypeOrmModule.forRoot({ ...dataSourceOptions(database), retryAttempts: 1 }),
        IdempotencyModule.forRoot({
          scope: (request: AuthenticatedRequest) => request.accountId,
          migrate: false,
          leaseMs,
          maxInFlight,
          retentionMs,
          encryptionKeys,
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
        { provide: RETENTION_MS, useValue: retentionMs },
        Auditor,
      ],
      exports: [Database, RETENTION_MS, AccountsModule, BillingModule],
    };
  }

  constructor(private readonly database: Database) {}

  onApplicationShutdown(): Promise<void> {
    return this.database.close();
  }
}
