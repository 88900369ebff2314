import { send } from '../support/http.js';
import { order, twoProducts, useService } from './harness.js';

const world = useService((url) => [...twoProducts(url), { id: 'phone.format' }]);
let account;

beforeAll(async () => (account = await world.account({ credit: '1' })));

afterEach(async () => {
  expect(await account.keys()).toBe(0);
  expect(await account.balance()).toMatchObject({ available: '1', held: '0' });
  expect(world.vendor.calls).toEqual([]);
});

const post = (sending: object, headers = {}, path = '/v1/verifications') =>
  send(world.one.url + path, {
    key: 'k',
    body: order('x'),
    ...sending,
    headers: { authorization: `Bearer ${account.apiKey}`, ...headers },
  });

function expectRefusal({ status, json, headers }, statusCode: number, code: string, cause: RegExp) {
  expect(json).toEqual({
    statusCode,
    error: expect.any(String),
    code,
    message: expect.stringMatching(cause),
  });
  expect(status).toBe(statusCode);
  expect(headers).toMatchObject({ 'x-should-retry': 'false', 'x-request-id': expect.any(String) });
}

test.each([
  ['malformed JSON', '{"identifier": "x",}', /not valid JSON.*position 19/],
  ['an empty body', '', /not valid JSON/],
  ['no body', undefined, /must be a JSON object/],
  ['Latin-1', Buffer.from('{"identifier":"é","products":["a"]}', 'latin1'), /not UTF-8/],
  ['a list', '[]', /must be a JSON object/],
  ['null', 'null', /must be a JSON object/],
  ['no identifier', { products: ['a'] }, /identifier must be a string/],
  ['a number as identifier', { identifier: 4155552671, products: ['a'] }, /identifier must be a string/],
  ['a blank identifier', order('  '), /identifier is empty/],
  ['an over-long identifier', order('x'.repeat(321)), /longer than 320/],
  ['half a character', '{"identifier":"\\ud800","products":["a"]}', /ill-formed/],
  ['a national number', order('(415) 555-2671', 'phone.format'), /country/],
  ['an unknown country', { ...order('x'), country: 'USA' }, /country is not/],
  ['an unknown field', { ...order('x'), fersh: true }, /fersh is not a known field/],
  [
    'a prototype',
    '{"identifier":"x","products":["a"],"__proto__":{"fresh":true}}',
    /__proto__ is not a known/,
  ],
  ['a constructor', { ...order('x'), constructor: null }, /constructor is not a known field/],
  ['a method', { ...order('x'), toString: 1 }, /toString is not a known field/],
  ['fresh as null', { ...order('x'), fresh: null }, /fresh must be true or false/],
  ['fresh as text', { ...order('x'), fresh: 'true' }, /fresh must be true or false/],
  ['no products', { identifier: 'x', products: [] }, /products must be a list of 1 to 50/],
  ['too many products', order('x', ...Array(51).fill('a')), /products must be a list of 1 to 50/],
  ['an unknown product', order('x', 'a', 'c'), /unknown product "c"/],
  ['a product twice', order('x', 'a', 'a'), /lists a twice/],
  ['products of two kinds', order('x', 'a', 'phone.format'), /send two requests/],
])('refuses %s', async (_name, body, cause) => {
  expectRefusal(await post({ body }), 400, 'invalid_request', cause);
});

test('refuses a body that is too large, too deep or not JSON', async () => {
  expectRefusal(await post({ body: order('x'.repeat(70_000)) }), 413, 'request_too_large', /65536 bytes/);
  const deep = `{"identifier":${'['.repeat(30_000)}${']'.repeat(30_000)}}`;
  expectRefusal(await post({ body: deep }), 400, 'idempotency_payload_unsupported', /nested/);
  for (const type of ['text/plain', 'application/x-www-form-urlencoded']) {
    expectRefusal(
      await post({}, { 'content-type': type }),
      415,
      'unsupported_media_type',
      /application\/json/,
    );
  }
});

test.each([
  [undefined, 'idempotency_key_required', /Idempotency-Key/],
  ['', 'idempotency_key_required', /Idempotency-Key/],
  ['é'.repeat(96), 'idempotency_key_invalid', /192 bytes/],
  [['k', 'k'], 'idempotency_key_invalid', /once|twice/],
])('refuses the key %p', async (key, code, cause) => {
  expectRefusal(await post({ key }), 400, code, cause);
});

test.each(['', 'Basic abc', 'Bearer nonsense', `Bearer oo_${'0'.repeat(48)}`])(
  'refuses the authorization %p on every route',
  async (authorization) => {
    expectRefusal(await post({}, { authorization }), 401, 'unauthorized', /API key/);
    for (const route of ['balance', 'products', 'ledger', 'usage']) {
      expectRefusal(await account.get(`/v1/${route}`, { authorization }), 401, 'unauthorized', /API key/);
    }
  },
);

test('gives a wrong or broken path a code too', async () => {
  expectRefusal(await post({}, {}, '/v1/verification'), 404, 'not_found', /route/);
  expectRefusal(await account.get('/docs/package.json'), 404, 'not_found', /route/);
  expectRefusal(await account.get('/v1/%E0%A4%A'), 400, 'invalid_request', /url/);
});

test('takes the corrected body under the same key, even with a byte order mark', async () => {
  const careful = await world.account();
  expect((await careful.verify(order('415 555 2671', 'phone.format'), 'k')).status).toBe(400);
  const corrected = `\ufeff${JSON.stringify({ ...order('415 555 2671', 'phone.format'), country: 'us' })}`;
  expect((await careful.verify(corrected, 'k')).json).toMatchObject({
    replayed: false,
    identifier: '+14155552671',
  });
});
