import { Reapplier } from '../../src/service/admin/log/reapplier.js';
import { apiCaller, httpProduct, productsFile, startService } from '../support/service.js';
import { ADMIN_TOKEN, adminCaller } from './admin-caller.js';
import { order, useService } from './harness.js';

const world = useService((url) => [httpProduct('a', url, { identifier: 'email' })], { ADMIN_TOKEN });
let admin, routes;

beforeAll(async () => {
  admin = adminCaller(world.one);
  const { paths, components } = (await apiCaller(world.one.url, '').get('/openapi.json')).json;
  routes = Object.entries(paths)
    .filter(([path]) => path.startsWith('/admin'))
    .flatMap(([path, operations]) =>
      Object.entries(operations).map(([method, { requestBody }]) => ({
        method: method.toUpperCase(),
        path: path.slice('/admin'.length).replace('{id}', 'Acme'),
        schema: components.schemas[requestBody?.content['application/json'].schema.$ref.split('/').at(-1)],
      })),
    );
});

test('every example works as it stands, holds no needless field, and harms nobody', async () => {
  let caller;
  for (const { method, path, schema } of routes.filter((route) => route.schema)) {
    const [body] = schema.examples;
    expect(Object.keys(body).filter((name) => !schema.required?.includes(name)).length).toBeLessThanOrEqual(
      1,
    );
    if (body.key) body.key = (await admin.post('/accounts/Acme/keys')).json.api_key;
    const { status, json } = await admin.call(method, path, body);
    expect([path, status < 300 || json]).toEqual([path, true]);
    if (path !== '/accounts') continue;
    caller = apiCaller(world.one.url, json.api_key);
    await caller.verify(order('jane.doe@example.com'), 'order-1042');
  }
  await admin.post(
    '/accounts/Acme/adjustments',
    routes.find(({ path }) => path.endsWith('adjustments')).schema.examples[0],
  );
  expect((await admin.get('/accounts/Acme')).json).toMatchObject({
    status: 'active',
    rate_limit: 10_000,
    available: '40',
  });
  expect((await caller.verify(order('jane.doe@example.com'), 'order-1042')).status).toBe(410);
});

test('every admin route refuses a field or a parameter that it does not know', async () => {
  for (const { method, path, schema } of routes) {
    const answers = [await admin.call(method, `${path}?colour=red`, schema?.examples[0])];
    if (method !== 'GET')
      answers.push(await admin.call(method, path, { ...schema.examples[0], colour: 'red' }));
    for (const { status, json } of answers)
      expect([path, status, json.message]).toEqual([path, 400, expect.stringContaining('colour')]);
  }
});

test.each(['phone', 'iban', 'vat', 'text'])(
  'erasing an address as the kind %s erases it, or is refused',
  async (kind) => {
    const account = await world.account();
    await account.verify(order('Jo.Bloggs@Example.com'), 'k');
    const { status } = await admin.post('/erasures', { identifier: 'Jo.Bloggs@Example.com', kind });
    expect([status, (await account.verify(order('Jo.Bloggs@Example.com'), 'k')).status]).toEqual(
      status === 400 ? [400, 200] : [201, 410],
    );
  },
);

test('a change of price is logged once, however many instances start with it', async () => {
  const PRODUCTS_FILE = productsFile([httpProduct('a', world.vendor.url, { price: '0.020' })]);
  const services = await Promise.all([1, 2].map(() => startService(world.database, { PRODUCTS_FILE })));
  await Promise.all(services.map((service) => service.close()));
  expect((await admin.get('/log')).json.entries.filter(({ action }) => action === 'set_price')).toMatchObject(
    [
      { account: null, details: { product: 'a', price: '0.01', previous: null } },
      { account: null, details: { product: 'a', price: '0.02', previous: '0.01' } },
    ],
  );
});

test('an old price that is reapplied after a restore does not pass for the latest', async () => {
  const prices = async () =>
    (await admin.get('/log')).json.entries.filter(({ action }) => action === 'set_price');
  const [first] = await prices();
  await world.database.query('DELETE FROM operator_log WHERE id=?', [first.id]);
  expect(await world.one.app.get(Reapplier).reapply([first])).toMatchObject({ applied: 1 });
  const PRODUCTS_FILE = productsFile([httpProduct('a', world.vendor.url, { price: '0.01' })]);
  await (await startService(world.database, { PRODUCTS_FILE })).close();
  expect((await prices()).slice(2)).toMatchObject([{ details: { price: '0.01', previous: '0.02' } }]);
});
