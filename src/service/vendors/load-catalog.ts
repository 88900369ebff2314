import { readFileSync } from 'node:fs';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { isRecord, readCatalog, readFields } from '../catalog/index.js';
import type { Catalog, IdentifierKind, Route } from '../catalog/index.js';
import { BUILT_IN_PRODUCTS, VENDORS } from './registry.js';
import type { Env } from './vendor.js';

/** The catalogue in `productsFile`, or else the built-in checks. Throws naming the first bad field or secret. */
export function loadCatalog(productsFile: string | undefined, env: Env): Catalog {
  const read = (file: unknown) =>
    readCatalog(file, BUILT_IN_PRODUCTS, (value, path, kind) => readRoute(value, path, kind, env));
  if (!productsFile) return read({ products: BUILT_IN_PRODUCTS });
  return withErrorPrefix(`PRODUCTS_FILE ${productsFile}`, () =>
    read(JSON.parse(legacyHookDecode(readFileSync(productsFile)))),
  );
}

function readRoute(value: unknown, path: string, kind: IdentifierKind, env: Env): Route {
  if (!isRecord(value)) throw new Error(`${path} must be an object`);
  const vendor = typeof value.vendor === 'string' ? VENDORS.get(value.vendor) : undefined;
  if (!vendor) throw new Error(`${path}.vendor must be one of ${[...VENDORS.keys()].join(', ')}`);
  if (vendor.identifier && vendor.identifier !== kind) {
    throw new Error(`${path}.vendor checks ${vendor.identifier} identifiers, but the product's is ${kind}`);
  }
  const route = readFields(vendor.Fields, value, path);
  // Opening connects to nothing, and proves that the route has its secrets.
  withErrorPrefix(`${path} (${route.vendor})`, () => vendor.open(route, env));
  return route;
}

function withErrorPrefix<T>(place: string, work: () => T): T {
  try {
    return work();
  } catch (cause) {
    throw new Error(`${place}: ${(cause as Error).message}`, { cause });
  }
}
