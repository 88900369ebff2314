import { NestFactory } from '@nestjs/core';
import { DataSource } from 'typeorm';
import { IdempotencyModule, IdempotencyService } from '../index.js';
import { withDatabaseUrlError } from '../service/platform/schema.js';
import { commandSettings } from './command-settings.js';

export interface AppKeys {
  idempotency: IdempotencyService;
  /**
   * Throws if this process's ENCRYPTION_KEYS do not fit the app's latest response, so the app could not read a response
   * that this process stored.
   */
  requireSameEncryption(this: void): Promise<void>;
}

/** Runs `work` on the library's tables in any app's database. Nothing is created, reported or swept. */
export async function withAppKeys<T>(tablePrefix: string, work: (keys: AppKeys) => Promise<T>): Promise<T> {
  // The rest of the environment is the app's, where PORT or LOG_LEVEL may mean something else.
  const { DATABASE_URL, ENCRYPTION_KEYS, IDEMPOTENCY_LEASE_MS } = process.env;
  const settings = commandSettings({ DATABASE_URL, ENCRYPTION_KEYS, IDEMPOTENCY_LEASE_MS });
  const { encryptionKeys } = settings.encryption;
  const dataSource = await withDatabaseUrlError(() => new DataSource(settings.database).initialize());
  try {
    await withDatabaseUrlError(() => requireTables(dataSource, tablePrefix));
    const options = { tablePrefix, encryptionKeys, leaseMs: settings.leaseMs, migrate: false, watch: false };
    const root = {
      module: class Root {},
      global: true,
      imports: [IdempotencyModule.forRoot({ ...options, scope: () => undefined, handleSignals: false })],
      providers: [{ provide: DataSource, useValue: dataSource }],
      exports: [DataSource],
    };
    const app = await NestFactory.createApplicationContext(root, { logger: false, abortOnError: false });
    const idempotency = app.get(IdempotencyService);

    const requireSameEncryption = async () => {
      const [latest] = await dataSource.query<{ scope: Buffer; key: Buffer; format: unknown }[]>(
        `SELECT scope, idempotency_key \`key\`, ASCII(response) format FROM \`${tablePrefix}keys\`
         WHERE response IS NOT NULL ORDER BY expires_at DESC LIMIT 1`,
      );
      if (!latest) return;
      if (Number(latest.format) === 0 && encryptionKeys.length > 0)
        throw new Error("The app's latest response is not encrypted. Unset ENCRYPTION_KEYS, or add --force.");
      if ((await idempotency.inspect({ scope: latest.scope.toString(), key: latest.key }))?.unreadable)
        throw new Error(
          "The app's latest response cannot be decrypted. Set ENCRYPTION_KEYS to the app's keys, or add --force.",
        );
    };
    return await work({ idempotency, requireSameEncryption }).finally(() => app.close());
  } finally {
    await dataSource.destroy();
  }
}

async function requireTables(dataSource: DataSource, tablePrefix: string): Promise<void> {
  const columns = await dataSource.query<{ name: string; field: string }[]>(
    `SELECT table_name name, column_name field FROM information_schema.columns
     WHERE table_schema=DATABASE() AND column_name IN ('lease_until', 'label', 'run_at')`,
  );
  const has = (table: string, column: string) =>
    columns.some(({ name, field }) => name.toLowerCase() === table.toLowerCase() && field === column);
  const keys = `${tablePrefix}keys`;
  if (!has(keys, 'lease_until')) {
    const choices = columns
      .filter(({ name, field }) => name.endsWith('keys') && field === 'lease_until')
      .map(({ name }) => `--table-prefix ${name.slice(0, -'keys'.length)}`);
    throw new Error(
      `it has no idempotency table ${keys}. ` +
        (choices.length > 0 ? `Add ${choices.join(' or ')}.` : 'Name the database that the app uses.'),
    );
  }
  // With `migrate: false` our migrations table may be absent, so this looks for the columns that the migrations add.
  if (!has(keys, 'label') || !has(`${tablePrefix}recoveries`, 'run_at'))
    throw new Error(
      'its schema is behind. Start the app on this release of onceover or, with migrate: false, run idempotencyMigrations().',
    );
}
