import type { INestApplicationContext } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { AccountsService } from '../service/accounts/accounts.service.js';
import { ApiKeysService } from '../service/accounts/api-keys.service.js';
import { Auditor } from '../service/admin/audit/auditor.js';
import { Explainer } from '../service/admin/explain/explainer.js';
import { BillingService } from '../service/billing/billing.service.js';
import { LedgerReader } from '../service/billing/ledger-reader.js';
import { IdempotencyService, ResultCache } from '../index.js';
import { createSchemaIfEmpty, requireCurrentSchema } from '../service/platform/schema.js';
import { withSettings } from '../service/platform/settings.module.js';
import { StorageModule } from '../service/storage.module.js';
import { Database } from '../shared/mysql/database.js';
import { commandSettings } from './command-settings.js';

export type Operations = ReturnType<typeof operationsOf>;

function operationsOf(app: INestApplicationContext) {
  return {
    accounts: app.get(AccountsService),
    apiKeys: app.get(ApiKeysService),
    auditor: app.get(Auditor),
    billing: app.get(BillingService),
    cache: app.get(ResultCache),
    explainer: app.get(Explainer),
    database: app.get(Database),
    idempotency: app.get(IdempotencyService),
    ledger: app.get(LedgerReader),
  };
}

export interface OperateOptions {
  /** Creates the schema first if the database is empty. */
  createSchema?: boolean;
}

export async function withOperations<T>(
  work: (operations: Operations) => Promise<T>,
  { createSchema }: OperateOptions,
): Promise<T> {
  const settings = commandSettings();
  await (createSchema ? createSchemaIfEmpty : requireCurrentSchema)(settings.database);
  const app = await NestFactory.createApplicationContext(withSettings(StorageModule, settings), {
    logger: false,
    abortOnError: false,
  });
  try {
    return await work(operationsOf(app));
  } finally {
    await app.close();
  }
}
