import { createDatabase } from '../support/mysql.js';
import { httpProduct, productsFile, startService } from '../support/service.js';
import { startVendor } from '../support/vendor.js';

/** The real service, whose products `line` and `owner` are checked, never from the cache, by one loopback vendor. */
export async function startFixture(env: Record<string, string> = {}) {
  const database = await createDatabase();
  const vendor = await startVendor();
  const product = (id: string, fields: object) =>
    httpProduct(id, vendor.url, { identifier: 'phone', cache_ttl_s: 0, ...fields }, { timeout_ms: 30_000 });
  const service = await startService(database, {
    PRODUCTS_FILE: productsFile([
      product('line', { price: '0.01' }),
      product('owner', { price: '0.05' }),
      product('cached', { price: '0.002', cache_ttl_s: 3600 }),
      product('mailbox', { identifier: 'email' }),
    ]),
    ...env,
  });
  return {
    database,
    service,
    vendor,
    /** How often the account has been charged for a product. */
    async charges(account: { id: number }, product = 'line'): Promise<number> {
      const sql = "SELECT number FROM ledger WHERE account_id=? AND kind='charge' AND product=?";
      return (await database.query(sql, [account.id, product])).length;
    },
    async close(): Promise<void> {
      await vendor.close();
      await service.close();
      await database.drop();
    },
  };
}
