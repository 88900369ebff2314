import type { NetConnectOpts } from 'node:net';
import { parseMoney } from '../../../src/service/billing/money.js';
import { createDatabase, type TestDatabase } from '../../support/mysql.js';
import { COMMAND } from '../../support/process.js';
import { startService } from '../../support/service.js';
import { MysqlProxy } from '../proxy.js';
import { Instance } from './instance.js';
import { Outside } from './outside.js';

export interface Account {
  id: number;
  apiKey: string;
  credit: bigint;
}

export interface WorldOptions {
  leaseMs: number;
  vendorTimeoutMs?: number;
  /** Default: a new database on the run's server. */
  database?: TestDatabase;
  /** Where the proxy finds that database. Default: its socket. */
  upstream?: NetConnectOpts;
}

export type World = Awaited<ReturnType<typeof createWorld>>;

/** Real processes on one database behind a proxy, with vendors that count their calls. */
export async function createWorld({ leaseMs, vendorTimeoutMs = 1000, upstream, ...options }: WorldOptions) {
  const database = options.database ?? (await createDatabase());
  const proxy = await MysqlProxy.start(upstream ?? { path: database.options.socketPath! });
  const outside = await Outside.start();
  const accounts: Account[] = [];
  const instances: Instance[] = [];
  const env = {
    DATABASE_URL: proxy.url(database.name),
    PRODUCTS_FILE: outside.productsFile(vendorTimeoutMs),
    RECORDER_URL: outside.recorder.url,
    MAIL_URL: outside.mailServer.url,
    IDEMPOTENCY_LEASE_MS: String(leaseMs),
  };
  const launch = (file: string, more: Record<string, string>) => {
    instances.push(new Instance(file, { ...env, ...more }));
    return instances.at(-1)!.start();
  };

  await (await startService(database)).close();
  await database.query('CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(64) NOT NULL)');
  await database.query(
    'CREATE TABLE items (id INT AUTO_INCREMENT PRIMARY KEY, purchase VARCHAR(64), variant VARCHAR(8), tenant VARCHAR(16))',
  );
  // A completed key forgets its steps, so the checker learns here what each takeover inherited.
  await database.query(
    'CREATE TABLE takeovers (execution_id BINARY(16), attempt INT, steps MEDIUMBLOB, PRIMARY KEY (execution_id, attempt))',
  );
  await database.query(`
    CREATE TRIGGER note_takeover AFTER UPDATE ON onceover_keys FOR EACH ROW
    IF NEW.attempt>OLD.attempt THEN INSERT INTO takeovers VALUES (OLD.execution_id, OLD.attempt, OLD.steps); END IF`);

  return {
    leaseMs,
    database,
    proxy,
    outside,
    accounts,
    instances,
    service: (more: Record<string, string> = {}) =>
      launch(more.POINT || more.DEFECT ? 'test/faults/apps/patched-service.ts' : COMMAND, more),
    plainApp: (shutdownHooks = true) =>
      launch('test/faults/apps/plain-app.ts', shutdownHooks ? { SHUTDOWN_HOOKS: 'on' } : {}),
    shop: (more: Record<string, string> = {}) => launch('test/faults/apps/shop-app.ts', more),
    async openAccounts(terms: { credit: string; rateLimit?: number }[]): Promise<Account[]> {
      const service = await startService(database);
      const opened: Account[] = [];
      for (const [index, term] of terms.entries()) {
        const { id, apiKey } = await service.createAccount({
          name: `account ${accounts.length + index}`,
          ...term,
        });
        opened.push({ id, apiKey, credit: parseMoney(term.credit) });
      }
      await service.close();
      accounts.push(...opened);
      return opened;
    },
    /** The ledger refuses a second charge by itself, which would hide a defect from the checker. */
    dropLedgerGuard: () => database.query('ALTER TABLE ledger DROP INDEX once'),
    async close(): Promise<void> {
      await Promise.all(instances.map((instance) => instance.close()));
      await Promise.all([outside.close(), proxy.close()]);
      await database.drop().catch(() => undefined);
    },
  };
}
