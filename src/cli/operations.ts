import { hostname } from 'node:os';
import type { INestApplicationContext } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { USE_CASES } from '../service/admin/admin.module.js';
import { Currency } from '../service/billing/currency.js';
import { createSchemaIfEmpty, requireCurrentSchema } from '../service/platform/schema.js';
import { withSettings } from '../service/platform/settings.module.js';
import { StorageModule } from '../service/storage.module.js';
import { commandSettings } from './command-settings.js';

const PROVIDERS = { ...USE_CASES, currency: Currency };

/** `actor` names who runs the command, for the operator log. */
export type Operations = { actor: string } & {
  [Name in keyof typeof PROVIDERS]: (typeof PROVIDERS)[Name]['prototype'];
};

export function operationsOf(app: INestApplicationContext): Operations {
  const { SUDO_USER, USER, USERNAME } = process.env;
  const actor = `command by ${SUDO_USER ?? USER ?? USERNAME ?? `uid ${process.getuid?.()}`}@${hostname()}`;
  const providers = Object.entries(PROVIDERS).map(([name, token]) => [name, app.get<unknown>(token)]);
  return { actor, ...Object.fromEntries(providers) } as Operations;
}

/** `createSchema` creates the schema first if the database is empty. */
export async function withOperations<T>(
  work: (operations: Operations) => Promise<T>,
  { createSchema = false } = {},
): Promise<T> {
  const settings = Object.assign(commandSettings(), { watch: false });
  await (createSchema ? createSchemaIfEmpty : requireCurrentSchema)(settings.database);
  const app = await NestFactory.createApplicationContext(withSettings(StorageModule, settings), {
    logger: false,
    abortOnError: false,
  });
  return work(operationsOf(app)).finally(() => app.close());
}
