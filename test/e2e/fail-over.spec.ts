import { httpProduct } from '../support/service.js';
import { ADMIN_TOKEN, adminCaller } from './admin-caller.js';
import { order, useService } from './harness.js';

const world = useService(
  (url) => {
    const routes = ['first', 'second'].map((name) => ({ vendor: 'http', url: `${url}?${name}` }));
    return [httpProduct('a', url, { routes, fail_over_on_any_fault: true })];
  },
  { ADMIN_TOKEN },
);

test('after a fault, two vendors are counted, the second is named, and the caller pays once', async () => {
  const account = await world.account({ credit: '0.01' });
  world.vendor.respond = (_, res) =>
    res.req.url.endsWith('first') ? res.writeHead(500).end() : { verdict: 'valid' };
  expect((await account.verify(order('x'), 'k')).json).toMatchObject({
    charged: '0.01',
    results: [{ verdict: 'valid' }],
  });

  const admin = adminCaller(world.one);
  expect((await admin.get('/vendor-calls')).json.rows).toMatchObject([
    { outcome: 'failed', calls: 1 },
    { outcome: 'settled', calls: 1 },
  ]);
  expect((await admin.post('/search', { call: 'k' })).json.matches[0].uses[0].vendors).toEqual({
    a: 'http (route 2)',
  });
  expect([(await account.charges()).length, await world.problems()]).toEqual([1, []]);
});
