import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { AppModule } from '../../src/app.module.js';
import { AccountActions } from '../../src/service/admin/actions/account-actions.js';
import { FundsActions } from '../../src/service/admin/actions/funds-actions.js';
import { parseMoney } from '../../src/service/billing/money.js';
import { serve } from '../../src/service/platform/serve.js';
import { readSettings } from '../../src/service/platform/settings.js';
import { scratchFolder } from './build.js';
import { send } from './http.js';

export type TestService = Awaited<ReturnType<typeof startService>>;

/** A product that is checked by the `http` vendor at `url`. */
export function httpProduct(id: string, url: string, fields = {}, route = {}) {
  const routes = [{ vendor: 'http', url, timeout_ms: 5000, ...route }];
  return { id, identifier: 'text', price: '0.01', cache_ttl_s: 3600, routes, ...fields };
}

/** The path to give as PRODUCTS_FILE. */
export function productsFile(products: object[]): string {
  const path = join(scratchFolder('products'), 'products.json');
  writeFileSync(path, JSON.stringify({ products }));
  return path;
}

/** Calls the API at `url` as the owner of `apiKey`. */
export function apiCaller(url: string, apiKey: string) {
  const authorization = `Bearer ${apiKey}`;
  return {
    verify: (body: unknown, key: string = randomUUID(), headers = {}) =>
      send(`${url}/v1/verifications`, { key, body, headers: { authorization, ...headers } }),
    get: (path: string, headers = {}) =>
      send(url + path, { method: 'GET', headers: { authorization, ...headers } }),
  };
}

/** The real service in this process, on a free port. Start two on one database for two instances. */
export async function startService(database: { url: string }, env: Record<string, string> = {}) {
  const { app, url } = await serve(
    AppModule,
    readSettings({ DATABASE_URL: database.url, PORT: '0', LOG_LEVEL: 'silent', ...env }),
  );
  return {
    app,
    url,
    close: () => app.close(),
    async createAccount({ name = `test ${randomUUID()}`, credit = '100', rateLimit = 1_000_000 } = {}) {
      const made = await app
        .get(AccountActions)
        .create('test', { name, credit: parseMoney(credit), rateLimit });
      return { id: Number(made.id), apiKey: made.api_key, ...apiCaller(url, made.api_key) };
    },
    topUp: (accountId: number, amount: string) =>
      app.get(FundsActions).topUp('test', String(accountId), { amount, reference: randomUUID() }),
    refund: (accountId: number, call: string, product?: string) =>
      app.get(FundsActions).refund('test', String(accountId), { call, product }),
  };
}
