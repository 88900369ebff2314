import { afterAll, beforeAll, beforeEach, jest } from '@jest/globals';
import { Auditor } from '../../src/service/admin/audit/auditor.js';
import { VendorRouter } from '../../src/service/vendors/index.js';
import { until } from '../faults/wait.js';
import { avoidMidnight } from '../support/midnight.js';
import { createDatabase, type TestDatabase } from '../support/mysql.js';
import { onceover } from '../support/process.js';
import { apiCaller, httpProduct, productsFile, startService, type TestService } from '../support/service.js';
import { startVendor, type LoopbackVendor, type Respond } from '../support/vendor.js';

type Env = Record<string, string>;

export const VALID: Respond = () => ({ verdict: 'valid', details: {} });

/** Two products on one vendor, at 0.01 and 0.025, with breakers that stay closed. */
export function twoProducts(url: string): object[] {
  const route = { breaker_failures: 1000, timeout_ms: 30_000 };
  return [httpProduct('a', url, {}, route), httpProduct('b', url, { price: '0.025' }, route)];
}

/** Two instances of the service on one database, and a vendor, for the tests of a file or a `describe`. */
export function useService(products: (url: string) => object[] = twoProducts, extraEnv: Env = {}) {
  const world = {
    database: undefined as unknown as TestDatabase,
    vendor: undefined as unknown as LoopbackVendor,
    one: undefined as unknown as TestService,
    two: undefined as unknown as TestService,
    env: {} as Env,

    /** Its own calls go to the first instance, and those of `other` to the second. */
    async account(options?: Parameters<TestService['createAccount']>[0]) {
      const account = await world.one.createAccount(options);
      return {
        ...account,
        other: apiCaller(world.two.url, account.apiKey),
        balance: async () => (await account.get('/v1/balance')).json,
        charges: () =>
          world.database.query(
            "SELECT product, amount, cached FROM ledger WHERE account_id=? AND kind='charge' ORDER BY number",
            [account.id],
          ),
        keys: async () =>
          (await world.database.query('SELECT 1 FROM onceover_keys WHERE scope=?', [String(account.id)]))
            .length,
      };
    },

    callsFor: (identifier: string) => world.vendor.calls.filter((call) => call.identifier === identifier),

    /** Holds the vendor's answers back until the returned function is called. */
    pauseVendor(): () => void {
      let resume: () => void;
      const resumed = new Promise<void>((resolve) => (resume = resolve));
      world.vendor.respond = (call, res) => resumed.then(() => VALID(call, res));
      return () => resume();
    },

    /** Resolves once the first instance has started or joined `count` more vendor calls. A hold shows sooner. */
    async checksStarted(count: number): Promise<void> {
      const check = jest.spyOn(world.one.app.get(VendorRouter), 'check');
      await until('the checks to start', () => check.mock.calls.length === count).finally(() =>
        check.mockRestore(),
      );
    },

    /** Makes every charge fail to commit while `work` runs. */
    async whileLedgerRefuses<T>(work: () => Promise<T>): Promise<T> {
      await world.database.query(
        "CREATE TRIGGER refuse BEFORE INSERT ON ledger FOR EACH ROW SIGNAL SQLSTATE '45000'",
      );
      return work().finally(() => world.database.query('DROP TRIGGER refuse'));
    },

    problems: async () => (await world.one.app.get(Auditor).audit()).problems,

    run: (...args: string[]) => onceover(args, world.env),

    async json(...args: string[]) {
      const { code, stdout, stderr } = await world.run(...args, '--json');
      if (code !== 0) throw new Error(`onceover ${args.join(' ')} failed: ${stdout}${stderr}`);
      return JSON.parse(stdout);
    },
  };

  beforeAll(async () => {
    await avoidMidnight();
    [world.database, world.vendor] = await Promise.all([createDatabase(), startVendor()]);
    world.env = {
      DATABASE_URL: world.database.url,
      PRODUCTS_FILE: productsFile(products(world.vendor.url)),
      ...extraEnv,
    };
    world.one = await startService(world.database, world.env);
    world.two = await startService(world.database, world.env);
  });
  beforeEach(() => void (world.vendor.respond = VALID));
  afterAll(async () => {
    await world.vendor.close();
    await Promise.all([world.one.close(), world.two.close()]);
    await world.database.drop();
  });
  return world;
}

export function order(identifier: string, ...products: string[]) {
  return { identifier, products: products.length > 0 ? products : ['a'] };
}
