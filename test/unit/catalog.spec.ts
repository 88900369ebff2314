import { describe, expect, it } from '@jest/globals';
import { loadCatalog } from '../../src/service/vendors/index.js';
import { DAY_MS } from '../../src/shared/time.js';
import { catalogFrom } from '../support/vendor-routing.js';

const ROUTE = { vendor: 'http', url: 'http://127.0.0.1:9000/check', timeout_ms: 5000 };
const PRODUCT = {
  id: 'phone.line_type',
  identifier: 'phone',
  price: '0.008',
  cache_ttl_s: 60,
  routes: [ROUTE],
};
const SECRETS = {
  TWILIO_API_KEY: 'SK',
  TWILIO_API_SECRET: 's',
  ZEROBOUNCE_API_KEY: 'z',
  KICKBOX_API_KEY: 'live_k',
};

const withRoute = (fields: object) => ({ routes: [{ ...ROUTE, ...fields }] });

describe('the catalogue', () => {
  it('is the built-in checks when there is no file', () => {
    expect(
      loadCatalog(undefined, {}).products.map(({ id, identifier, price }) => [id, identifier, price]),
    ).toEqual([
      ['phone.format', 'phone', 1000n],
      ['email.format', 'email', 1000n],
      ['email.domain', 'email', 1000n],
      ['iban.format', 'iban', 1000n],
      ['vat.format', 'vat', 1000n],
    ]);
  });

  it('holds only what the file lists, with built-in checks by their id', () => {
    const catalog = catalogFrom({ products: [PRODUCT, { id: 'phone.format', price: '0', cache_ttl_s: 0 }] });
    expect(catalog.products).toMatchObject([
      { id: 'phone.line_type', price: 8000n, cacheable: true, cacheTtlMs: { valid: 60_000, risky: 60_000 } },
      {
        id: 'phone.format',
        identifier: 'phone',
        price: 0n,
        cacheable: false,
        routes: [{ vendor: 'phone.format' }],
      },
    ]);
    expect([catalog.get('email.format'), catalog.get('constructor')]).toEqual([undefined, undefined]);
  });

  it.each(['utf8', 'utf16le'] as const)('reads %s with a byte order mark', (encoding) => {
    const text = `\ufeff${JSON.stringify({ products: [{ ...PRODUCT, description: 'Línea' }] })}\r\n`;
    expect(catalogFrom(Buffer.from(text, encoding)).products).toMatchObject([{ description: 'Línea' }]);
  });

  it('loads the example', () => {
    expect(loadCatalog('products.example.json', SECRETS).get('email.deliverability')).toMatchObject({
      routes: [
        { vendor: 'zerobounce' },
        { vendor: 'kickbox', adapter: { remote: { limits: { concurrency: 25 } } } },
      ],
      cacheTtlMs: { valid: 7 * DAY_MS, invalid: 30 * DAY_MS, risky: DAY_MS },
    });
  });

  it.each(Object.keys(SECRETS))('names the route that lacks %s', (name) => {
    expect(() => loadCatalog('products.example.json', { ...SECRETS, [name]: '' })).toThrow(
      new RegExp(`products\\[\\d\\]\\.routes\\[\\d\\] .*set ${name} in the environment`),
    );
  });

  it.each([
    [{ id: 'a'.repeat(65) }, 'id must be'],
    [{ id: 'téléphone' }, 'id must be'],
    [{ id: 'Phone.Format' }, 'id repeats products[0].id'],
    [{ identifier: 'fax' }, 'identifier must be one of'],
    [{ price: 0.008 }, 'price must be an amount in quotes'],
    [{ price: '-1' }, 'price must be'],
    [{ price: '0.0000001' }, 'price must be'],
    [{ price: undefined }, 'price must be'],
    [{ cache_ttl_s: null }, 'cache_ttl_s must be'],
    [{ shared_cache: 'false' }, 'shared_cache must be true or false'],
    [{ cache_ttl: 5 }, 'cache_ttl is not a known field'],
    [{ constructor: 5 }, 'constructor is not a known field'],
    [{ verdict_cache_ttl_s: { unknown: 5 } }, 'verdict_cache_ttl_s.unknown is not a known field'],
    [{ verdict_cache_ttl_s: { valid: -1 } }, 'verdict_cache_ttl_s.valid must be'],
    [{ routes: [] }, 'routes must be'],
    [{ routes: ['http'] }, 'routes[0] must be an object'],
    [{ routes: [{ vendor: 'vies' }] }, 'routes[0].vendor checks vat identifiers'],
    [{ routes: [{ vendor: 'twilio' }] }, 'routes[0].package must be one of'],
    [{ routes: [{ vendor: 'phone.format', url: ROUTE.url }] }, 'routes[0].url is not a known field'],
    [
      { identifier: 'email', routes: [{ vendor: 'kickbox', timeout_ms: 2000 }] },
      'routes[0].timeout_ms must be',
    ],
    [
      { identifier: 'email', routes: [{ vendor: 'email.domain', dns_servers: ['dns'] }] },
      'routes[0].dns_servers must',
    ],
    [withRoute({ vendor: 'acme' }), 'routes[0].vendor must be one of'],
    [withRoute({ url: undefined }), 'routes[0].url must be'],
    [withRoute({ url: 'localhost:9000' }), 'routes[0].url must be'],
    [withRoute({ url: 'http://me:secret@127.0.0.1/' }), 'routes[0].url must be'],
    [withRoute({ timeout_ms: '5000' }), 'routes[0].timeout_ms must be'],
    [withRoute({ concurrency: 0 }), 'routes[0].concurrency must be'],
    [withRoute({ token_env: 'CHECKER_TOKEN' }), 'routes[0] (http): set CHECKER_TOKEN'],
  ])('refuses %j', (fields, message) => {
    const products = [{ id: 'phone.format' }, { ...PRODUCT, ...fields }];
    expect(() => catalogFrom({ products })).toThrow(`products[1].${message}`);
  });

  it.each([
    ['{"products": [', /PRODUCTS_FILE .*products\.json: .*JSON/],
    ['[]', /the file must be an object/],
    ['{"products": []}', /products must be a list/],
    ['{"products": [null]}', /products\[0\] must be an object/],
  ])('refuses the file %s', (text, message) => {
    expect(() => catalogFrom(text)).toThrow(message);
  });

  it.each([
    ['no-such-file.json', {}, /PRODUCTS_FILE no-such-file\.json: ENOENT/],
    [undefined, { DNS_SERVERS: 'dns.example' }, /DNS_SERVERS must be/],
    [undefined, { DNS_SERVERS: '127.0.0.1:0' }, /DNS_SERVERS must be/],
    [undefined, { DNS_SERVERS: '127.0.0.1:99999' }, /DNS_SERVERS must be/],
    [undefined, { DNS_PROBE_DOMAIN: 'no dots' }, /DNS_PROBE_DOMAIN must be/],
  ])('names a bad setting: %s %j', (file, env, message) => {
    expect(() => loadCatalog(file, env)).toThrow(message);
  });
});
