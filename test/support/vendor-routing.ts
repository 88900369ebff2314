import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import type { IncomingHttpHeaders, ServerResponse } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, expect } from '@jest/globals';
import { normalizeIdentifier, type Catalog } from '../../src/service/catalog/index.js';
import { loadCatalog, VendorRouter } from '../../src/service/vendors/index.js';
import { lifetimeMs } from '../../src/service/verification/check.service.js';
import { DAY_MS } from '../../src/shared/time.js';
import { startJsonServer, startVendor, type Respond } from './vendor.js';

type Env = Record<string, string>;

export const SHORT_MS = 3_600_000;

const opened: { close(): Promise<void> }[] = [];

// Together, because a router waits for calls that only a closing server will end.
afterEach(() => Promise.all(opened.splice(0).map((resource) => resource.close())));

export function closeAfterTest<T extends { close(): Promise<void> }>(resource: T): T {
  opened.push(resource);
  return resource;
}

/** Loads a products file: bytes or text as they are, anything else as JSON. */
export function catalogFrom(content: unknown, env: Env = {}): Catalog {
  const folder = mkdtempSync(join(tmpdir(), 'onceover-catalog-'));
  try {
    const file = join(folder, 'products.json');
    const isRaw = typeof content === 'string' || Buffer.isBuffer(content);
    writeFileSync(file, isRaw ? content : JSON.stringify(content));
    return loadCatalog(file, env);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** A router over one product. `check` and `isAvailable` take an identifier as typed. */
export function routerFor(entry: object, env: Env = {}) {
  const catalog = catalogFrom({ products: [entry] }, env);
  const product = catalog.products[0]!;
  const router = new VendorRouter(catalog);
  closeAfterTest({ close: () => router.onApplicationShutdown() });
  const read = (typed: string, country?: string) => ({
    identifier: normalizeIdentifier(product.identifier, typed, country),
    fresh: false,
  });
  return {
    router,
    product,
    check: (typed: string, key = 'key-1', country?: string) =>
      router.check(product, read(typed, country), 1, key, []).then(({ answer, vendor }) => {
        const { status, details } = answer;
        if (status !== 'settled') return { status, details, vendor };
        const { verdict, cacheLife } = answer;
        const cacheTtlMs = lifetimeMs(product, verdict, cacheLife);
        return { status, verdict, details, vendor, cacheTtlMs, short: cacheLife === 'short' || undefined };
      }),
    isAvailable: (typed: string) => router.isAvailable(product, read(typed), 1),
  };
}

export function productOn(identifier: string, ...routes: object[]) {
  return { id: 'test.product', identifier, price: '0.01', routes };
}

/** An `http` vendor, and a route to it. */
export async function httpRoute(respond?: Respond, fields: object = {}) {
  const vendor = closeAfterTest(await startVendor(respond));
  return { vendor, route: { vendor: 'http', url: vendor.url, ...fields } };
}

export interface WireRequest {
  method: string | undefined;
  url: string | undefined;
  headers: IncomingHttpHeaders;
  body: string;
}

/** A product whose one route goes to a loopback server that records requests as they were sent. */
export async function wireVendor(identifier: string, route: object, env: Env, respond: Respond<WireRequest>) {
  const server = closeAfterTest(
    await startJsonServer('', respond, ({ method, url, headers }, body) => ({ method, url, headers, body })),
  );
  return { server, ...routerFor(productOn(identifier, { ...route, url: server.url }), env) };
}

export function reply(status: number, body: object | string = '') {
  return (_: unknown, res: ServerResponse) =>
    res.writeHead(status).end(typeof body === 'string' ? body : JSON.stringify(body));
}

/** What an outcome must match. */
export function settledAs(verdict: string, details: object = {}, cacheTtlMs = DAY_MS) {
  return {
    status: 'settled',
    verdict,
    details,
    vendor: expect.any(String),
    cacheTtlMs,
    short: cacheTtlMs === SHORT_MS || undefined,
  };
}

export function endedAs(status: 'unknown' | 'failed' | 'unsent', reason: string, details: object = {}) {
  return { status, details: { reason, ...details }, vendor: expect.any(String) };
}
