import type { INestApplicationContext } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { AccountsService } from '../service/accounts/accounts.service.js';
import { AccountActions } from '../service/admin/actions/account-actions.js';
import { Eraser } from '../service/admin/actions/eraser.js';
import { FundsActions } from '../service/admin/actions/funds-actions.js';
import { KeyActions } from '../service/admin/actions/key-actions.js';
import { Auditor } from '../service/admin/audit/auditor.js';
import { Explainer } from '../service/admin/explain/explainer.js';
import { OperatorLog } from '../service/admin/log/operator-log.js';
import { Reapplier } from '../service/admin/log/reapplier.js';
import { Currency } from '../service/billing/currency.js';
import { createSchemaIfEmpty, requireCurrentSchema } from '../service/platform/schema.js';
import { withSettings } from '../service/platform/settings.module.js';
import { StorageModule } from '../service/storage.module.js';
import { commandActor } from './actor.js';
import { commandSettings } from './command-settings.js';

export type Operations = ReturnType<typeof operationsOf>;

export function operationsOf(app: INestApplicationContext) {
  return {
    actor: commandActor(),
    accountActions: app.get(AccountActions),
    accounts: app.get(AccountsService),
    auditor: app.get(Auditor),
    currency: app.get(Currency),
    eraser: app.get(Eraser),
    funds: app.get(FundsActions),
    explainer: app.get(Explainer),
    keyActions: app.get(KeyActions),
    log: app.get(OperatorLog),
    reapplier: app.get(Reapplier),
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
  const settings = Object.assign(commandSettings(), { watch: false });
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
