import { send } from './http.js';
import { avoidMidnight } from './midnight.js';
import { createDatabase } from './mysql.js';
import { httpProduct, productsFile, startService, type TestService } from './service.js';
import { startVendor } from './vendor.js';

export const TOKEN = 'operator+token/0123456789';

export type ConsoleRig = Awaited<ReturnType<typeof startConsoleRig>>;

/** A database and a vendor, on which to start instances. `standing` costs 0.01. */
export async function startConsoleRig() {
  await avoidMidnight();
  const database = await createDatabase();
  const vendor = await startVendor();
  const PRODUCTS_FILE = productsFile([
    httpProduct(
      'standing',
      vendor.url,
      {},
      { breaker_failures: 2, breaker_cooldown_ms: 600_000, timeout_ms: 30_000 },
    ),
    { id: 'phone.format', price: '0.001', cache_ttl_s: 3600 },
    httpProduct('phone.risk', vendor.url, { identifier: 'phone', price: '0.05' }),
  ]);
  const running = new Set<TestService>();
  return {
    database,
    vendor,
    async start(OPERATOR_TOKEN = TOKEN, env = {}) {
      const service = await startService(database, { PRODUCTS_FILE, OPERATOR_TOKEN, ...env });
      running.add(service);
      const headers = { authorization: `Bearer ${TOKEN}` };
      return {
        ...service,
        read: (path: string) => send(`${service.url}/console/api/${path}`, { method: 'GET', headers }),
        search: (body: unknown) => send(`${service.url}/console/api/keys`, { body, headers }),
        async close() {
          running.delete(service);
          await service.close();
        },
      };
    },
    /** Accounts named "Shop 1" and so on, with no funds. */
    async addAccounts(count: number) {
      const rows = Array.from({ length: count }, (_, index) => [`Shop ${index + 1}`, 10, new Date()]);
      await database.query('INSERT INTO accounts (name, rate_limit, created_at) VALUES ?', [rows]);
    },
    async close() {
      await vendor.close();
      for (const service of running) await service.close();
      await database.drop();
    },
  };
}

export const standing = (identifier: string) => ({ identifier, products: ['standing'] });
