import { randomUUID } from 'node:crypto';
import { DEFAULT_RATE_LIMIT } from '../../src/service/accounts/rate-limit.js';
import { send } from '../support/http.js';
import { onceover } from '../support/process.js';
import { httpProduct, productsFile, startService } from '../support/service.js';
import { overHttp, type Contender } from './compare.js';
import { cycle, type Shot } from './load.js';
import type { Rig } from './rig.js';

export type BenchService = Awaited<ReturnType<typeof startBenchService>>;

export interface BenchAccount {
  id: number;
  apiKey: string;
}

export const PRODUCTS = Array.from({ length: 20 }, (_, index) => `phone.check_${index}`);

/** Numbers whose results are cached for every product before anything is measured. */
const CACHED = Array.from({ length: 1000 }, (_, index) => `+1415${2_000_000 + index}`);

let unseen = 0;
export function newNumber(): string {
  return `+1212${2_000_000 + unseen++}`;
}

export function cachedBodies(products = 1): () => string {
  return cycle(
    CACHED.map((identifier) => JSON.stringify({ identifier, products: PRODUCTS.slice(0, products) })),
  );
}

/** `onceover serve` with its default settings, on products that a 50 ms vendor checks. */
export async function startBenchService(rig: Rig, accountCount = 1) {
  const database = await rig.database();
  const vendor = await rig.server('test/bench/apps/vendor.ts', {});
  const fields = { identifier: 'phone', price: '0.001', cache_ttl_s: 86_400, shared_cache: true };
  const builtIn = { id: 'phone.format' };
  const products = [builtIn, ...PRODUCTS.map((id) => httpProduct(id, `${vendor.url}/check`, fields))];
  const env = {
    DATABASE_URL: database.url,
    PRODUCTS_FILE: productsFile(products),
    OPERATOR_TOKEN: 'a-token-for-the-benchmark',
    ADMIN_TOKEN: 'an-admin-token-for-the-benchmark-only',
  };

  const setUp = await startService(database, env);
  const first = await setUp.createAccount({ credit: '1000000' });
  for (let start = 0; start < CACHED.length; start += 50) {
    await Promise.all(
      CACHED.slice(start, start + 50).map((identifier) => first.verify({ identifier, products: PRODUCTS })),
    );
  }
  const accounts: BenchAccount[] = [];
  while (accounts.length < accountCount) accounts.push(await setUp.createAccount({ credit: '1000000' }));
  const limited = await setUp.createAccount({ rateLimit: 1 });
  const small = await setUp.createAccount({ credit: '4', rateLimit: DEFAULT_RATE_LIMIT });
  await setUp.close();

  const server = await rig.server('src/cli/main.ts', env, ['serve']);
  return {
    ...server,
    env,
    database,
    accounts,
    limited,
    small,
    /** Fails the run unless the books agree. */
    async audit(): Promise<void> {
      const { code, stdout, stderr } = await onceover(['audit'], env);
      if (code !== 0) throw new Error(`The audit failed:\n${stdout}${stderr}`);
      console.log('  audit: passed');
    },
  };
}

export function headersOf({ id, apiKey }: BenchAccount): Record<string, string> {
  return { authorization: `Bearer ${apiKey}`, 'x-account': String(id) };
}

/** Calls to the endpoint. By default they are cache hits on the first account. */
export function verifications(
  server: { url: string; pid: number; accounts: BenchAccount[] },
  {
    shot = (): Shot => ({}),
    status = 200,
    marker = '"cached":true',
    tolerate = undefined as number | undefined,
    connections = 64,
  } = {},
): Contender {
  const body = cachedBodies();
  const headers = headersOf(server.accounts[0]!);
  const next = () => ({ body: body(), headers, ...shot() });
  return overHttp(server, { path: '/v1/verifications', next, status, marker, tolerate }, connections);
}

/** Calls that reach the vendor, on these accounts in turn. */
export function vendorCalls(
  server: Parameters<typeof verifications>[0],
  accounts: BenchAccount[],
  connections: number,
): Contender {
  const headers = cycle(accounts.map(headersOf));
  const shot = () => ({
    headers: headers(),
    body: JSON.stringify({ identifier: newNumber(), products: [PRODUCTS[0]] }),
  });
  return verifications(server, { shot, marker: '"verdict":"valid","cached":false', connections });
}

/**
 * Cache hits on an account with the default rate limit, and never more than 4,000 calls' worth of funds: it is
 * topped up after every 2,000. A refusal is not counted.
 */
export function nearItsLimits(service: BenchService): Contender {
  const { small, env } = service;
  const topUp = () =>
    send(`${service.url}/admin/accounts/${small.id}/top-ups`, {
      key: randomUUID(),
      body: { amount: '2', reference: randomUUID() },
      headers: { authorization: `Bearer ${env.ADMIN_TOKEN}` },
    });
  const contender = verifications({ ...service, accounts: [small] }, { tolerate: 429 });
  let charged = 0;
  const connect = () => {
    const call = contender.connect();
    const callAndTopUp = async () => {
      const counts = await call();
      if (counts && ++charged % 2000 === 0) await topUp();
      return counts;
    };
    return Object.assign(callAndTopUp, { close: call.close });
  };
  return { ...contender, connect };
}
