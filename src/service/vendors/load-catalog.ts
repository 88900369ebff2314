import { readFileSync } from 'node:fs';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { DAY_S } from '../../shared/time.js';
import { parseMoney } from '../billing/money.js';
import { Flag, isRecord, MustBe, OneOf, Optional, readFields, Text, WholeNumber } from '../catalog/fields.js';
import { Catalog, IDENTIFIER_KINDS, type IdentifierKind } from '../catalog/index.js';
import { OpenRoute } from './open-route.js';
import { BUILT_IN_PRODUCTS, VENDORS } from './registry.js';
import type { Env } from './vendor.js';

const HOUR_S = 3600;
const MAX_TTL_S = 3650 * DAY_S;
const MAX_ROUTES = 8;

class FileFields {
  @MustBe('a list of at least one product', (value) => Array.isArray(value) && value.length > 0)
  products!: unknown[];
}

class ProductFields {
  @Text('up to 64 ASCII letters, digits, dots, dashes and underscores', /^[a-z\d][\w.-]{0,63}$/i)
  id!: string;

  @OneOf(IDENTIFIER_KINDS)
  identifier!: IdentifierKind;

  @MustBe('an amount in quotes with up to six places, such as "0.008"', isAmount)
  price!: string;

  @Optional()
  @Text('text of up to 500 characters', /^.{0,500}$/s)
  description?: string;

  @WholeNumber(0, MAX_TTL_S)
  cache_ttl_s = DAY_S;

  @MustBe('an object', isRecord)
  verdict_cache_ttl_s: unknown = {};

  @WholeNumber(0, MAX_TTL_S)
  short_cache_ttl_s = HOUR_S;

  @Flag()
  shared_cache = false;

  @Flag()
  fail_over_on_any_fault = false;

  @MustBe(
    `a list of 1 to ${MAX_ROUTES} routes`,
    (value) => Array.isArray(value) && value.length > 0 && value.length <= MAX_ROUTES,
  )
  routes!: unknown[];
}

class VerdictTtlFields {
  @Optional() @WholeNumber(0, MAX_TTL_S) valid?: number;
  @Optional() @WholeNumber(0, MAX_TTL_S) invalid?: number;
  @Optional() @WholeNumber(0, MAX_TTL_S) risky?: number;
}

export type Product = Readonly<ReturnType<typeof readProduct>>;

/**
 * The catalogue in `productsFile`, or else the built-in checks. Its routes connect to nothing until they are used.
 * Throws naming the first bad field or secret.
 */
export function loadCatalog(productsFile: string | undefined, env: Env): Catalog {
  if (!productsFile) return readCatalog({ products: BUILT_IN_PRODUCTS }, env);
  return withErrorPrefix(`PRODUCTS_FILE ${productsFile}`, () =>
    readCatalog(JSON.parse(legacyHookDecode(readFileSync(productsFile))), env),
  );
}

/** An entry with the id of a built-in check takes from it the fields that it leaves out. */
function readCatalog(file: unknown, env: Env): Catalog {
  // Ids that differ only in case would merge under a case-insensitive collation or in a spreadsheet.
  const seen = new Map<string, string>();
  const products = readFields(FileFields, file, '').products.map((entry, index) => {
    const path = `products[${index}]`;
    const filled = isRecord(entry)
      ? { ...BUILT_IN_PRODUCTS.find(({ id }) => id === entry.id), ...entry }
      : entry;
    const product = readProduct(filled, path, env);
    const first = seen.get(product.id.toLowerCase());
    if (first) throw new Error(`${path}.id repeats ${first}.id`);
    seen.set(product.id.toLowerCase(), path);
    return product;
  });
  return new Catalog(products);
}

function readProduct(entry: unknown, path: string, env: Env) {
  const fields = readFields(ProductFields, entry, path);
  const {
    valid = fields.cache_ttl_s,
    invalid = fields.cache_ttl_s,
    risky = fields.cache_ttl_s,
  } = readFields(VerdictTtlFields, fields.verdict_cache_ttl_s, `${path}.verdict_cache_ttl_s`);
  const routes = fields.routes.map((route, index) =>
    openRoute(route, `${path}.routes[${index}]`, fields, env),
  );
  const paid = routes.filter((route) => !route.builtIn);
  return {
    id: fields.id,
    identifier: fields.identifier,
    price: parseMoney(fields.price),
    description: fields.description,
    /** Tried in order. They hold secrets and internal addresses, so callers never see them. */
    routes,
    /** Every route is a built-in check: free, and harmless to repeat. It may still wait for DNS. */
    isLocal: paid.length === 0,
    /** The calls to vendors that one check can make at most. */
    possibleCalls: paid.map(({ vendor }) => ({ vendor, product: fields.id })),
    /** The longest that a check can take over all routes, queueing included. */
    deadlineMs: routes.reduce((sum, route) => sum + route.deadlineMs, 0),
    /** The next route is tried even after a vendor may have been paid. */
    failOverOnAnyFault: fields.fail_over_on_any_fault,
    /** False when no verdict is ever cached, so that a look-up would be wasted. */
    cacheable: valid + invalid + risky > 0,
    /** All accounts have one cache, and so can tell what the others have asked. */
    sharedCache: fields.shared_cache,
    cacheTtlMs: { valid: valid * 1000, invalid: invalid * 1000, risky: risky * 1000 },
    /** Caps the lifetime, by how long the vendor's answer is likely to hold. */
    cacheCapMs: { full: Infinity, short: fields.short_cache_ttl_s * 1000, none: 0 },
  };
}

function openRoute(value: unknown, path: string, { id, identifier }: ProductFields, env: Env): OpenRoute {
  if (!isRecord(value)) throw new Error(`${path} must be an object`);
  const { vendor: name, ...fields } = value as { vendor: string };
  const vendor = VENDORS.get(name);
  if (!vendor) throw new Error(`${path}.vendor must be one of ${[...VENDORS.keys()].join(', ')}`);
  if (vendor.identifier && vendor.identifier !== identifier) {
    throw new Error(
      `${path}.vendor checks ${vendor.identifier} identifiers, but the product's is ${identifier}`,
    );
  }
  const route = readFields(vendor.Route, fields, path);
  const adapter = withErrorPrefix(`${path} (${name})`, () => route.open(env));
  return new OpenRoute(id, name, vendor.description !== undefined, adapter);
}

function withErrorPrefix<T>(place: string, work: () => T): T {
  try {
    return work();
  } catch (cause) {
    throw new Error(`${place}: ${(cause as Error).message}`, { cause });
  }
}

function isAmount(value: unknown): boolean {
  try {
    return typeof value === 'string' && parseMoney(value) >= 0n;
  } catch {
    return false;
  }
}
