import { startDns } from '../support/dns.js';
import { useService } from './harness.js';

const dns = await startDns({
  'shop.example.com': { MX: [[10, 'mx.example.com']] },
  'mx.example.com': { A: ['192.0.2.25'] },
  'nomail.example.com': { MX: [[0, '.']] },
  'mailinator.com': { MX: [[10, 'mx.mailinator.com']] },
  'broken.example.com': 'SERVFAIL',
});
const world = useService(() => [], { PRODUCTS_FILE: '', DNS_SERVERS: dns.address });

afterAll(() => dns.close());

test('without a products file, the catalogue is the built-in checks', async () => {
  const { products } = (await (await world.account()).get('/v1/products')).json;
  expect(products.map(({ id }) => id)).toEqual([
    'phone.format',
    'email.format',
    'email.domain',
    'iban.format',
    'vat.format',
  ]);
  expect(Object.keys(products[0]).sort()).toEqual([
    'cache_ttl_s',
    'description',
    'id',
    'identifier',
    'price',
  ]);
});

test.each([
  ['phone.format', '+1 (415) 555-2671', '+14155552671', 'valid'],
  ['phone.format', '+1 415 555', '+1415555', 'invalid'],
  ['email.format', ' Ann <Ann@Shop.Example.com>', 'ann@shop.example.com', 'valid'],
  ['email.format', 'ann@@shop.example.com', 'ann@@shop.example.com', 'invalid'],
  ['email.domain', 'ann@shop.example.com', 'ann@shop.example.com', 'valid'],
  ['email.domain', 'ann@nomail.example.com', 'ann@nomail.example.com', 'invalid'],
  ['email.domain', 'ann@mailinator.com', 'ann@mailinator.com', 'invalid'],
  ['email.domain', 'ann@broken.example.com', 'ann@broken.example.com', null],
  ['iban.format', 'de89 3704 0044 0532 0130 00', 'DE89370400440532013000', 'valid'],
  ['iban.format', 'DE88 3704 0044 0532 0130 00', 'DE88370400440532013000', 'invalid'],
  ['vat.format', 'de 136 695 976', 'DE136695976', 'valid'],
  ['vat.format', 'DE136695977', 'DE136695977', 'invalid'],
])('%s reads %p as %p, which is %p', async (product, typed, identifier, verdict) => {
  const account = await world.account();
  const { json } = await account.verify({ identifier: typed, products: [product] });
  expect(json).toMatchObject({
    identifier,
    charged: verdict ? '0.001' : '0',
    results: [{ product, verdict }],
  });
  expect(await account.charges()).toHaveLength(verdict ? 1 : 0);
});

test.each([
  ['phone.format', '(11) 3123-4567/4568', 'BR', 400],
  ['iban.format', 'ES9121000418450200051332 DE89370400440532013000', undefined, 400],
  ['email.format', 'Correo maria@example.com', undefined, 400],
  ['vat.format', '123 456 782', 'FR', 200],
])('%s charges nothing for %p, which it cannot judge', async (product, identifier, country, status) => {
  const account = await world.account();
  expect((await account.verify({ identifier, country, products: [product] })).status).toBe(status);
  expect(await account.charges()).toEqual([]);
});

test('two ways to type an identifier share its cached result', async () => {
  const account = await world.account();
  await account.verify({ identifier: 'bob@shop.example.com', products: ['email.domain'] });
  const { json } = await account.other.verify({
    identifier: 'mailto:BOB@shop.example.com',
    products: ['email.domain'],
  });
  expect(json.results[0].cached).toBe(true);
});
