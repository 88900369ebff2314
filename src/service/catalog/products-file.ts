import { DAY_S } from '../../shared/time.js';
import { parseMoney } from '../billing/money.js';
import { Catalog, type Product, type Route } from './catalog.js';
import { Flag, isRecord, MustBe, OneOf, Optional, readFields, Text, WholeNumber } from './fields.js';
import { IDENTIFIER_KINDS, type IdentifierKind } from './identifier.js';

const HOUR_S = 3600;
const MAX_TTL_S = 3650 * DAY_S;
const MAX_ROUTES = 8;

/** Checks one route's fields, which only its vendor knows. */
export type RouteReader = (value: unknown, path: string, identifier: IdentifierKind) => Route;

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

/**
 * Turns the parsed products file into a catalogue, or throws naming the bad field.
 * An entry that shares its id with one of `presets` takes from it the fields that it leaves out.
 */
export function readCatalog(
  file: unknown,
  presets: readonly { id: string }[],
  readRoute: RouteReader,
): Catalog {
  // Ids that differ only in case would merge under a case-insensitive collation or in a spreadsheet.
  const seen = new Map<string, string>();
  const products = readFields(FileFields, file, '').products.map((entry, index) => {
    const path = `products[${index}]`;
    const filled = isRecord(entry) ? { ...presets.find(({ id }) => id === entry.id), ...entry } : entry;
    const product = readProduct(filled, path, readRoute);
    const first = seen.get(product.id.toLowerCase());
    if (first) throw new Error(`${path}.id repeats ${first}.id`);
    seen.set(product.id.toLowerCase(), path);
    return product;
  });
  return new Catalog(products);
}

function readProduct(entry: unknown, path: string, readRoute: RouteReader): Product {
  const fields = readFields(ProductFields, entry, path);
  const {
    valid = fields.cache_ttl_s,
    invalid = fields.cache_ttl_s,
    risky = fields.cache_ttl_s,
  } = readFields(VerdictTtlFields, fields.verdict_cache_ttl_s, `${path}.verdict_cache_ttl_s`);
  return {
    id: fields.id,
    identifier: fields.identifier,
    price: parseMoney(fields.price),
    description: fields.description,
    routes: fields.routes.map((route, index) =>
      readRoute(route, `${path}.routes[${index}]`, fields.identifier),
    ),
    failOverOnAnyFault: fields.fail_over_on_any_fault,
    cacheable: valid + invalid + risky > 0,
    sharedCache: fields.shared_cache,
    cacheTtlMs: { valid: valid * 1000, invalid: invalid * 1000, risky: risky * 1000 },
    shortCacheTtlMs: fields.short_cache_ttl_s * 1000,
  };
}

function isAmount(value: unknown): boolean {
  try {
    return typeof value === 'string' && parseMoney(value) >= 0n;
  } catch {
    return false;
  }
}
