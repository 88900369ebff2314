import { viewOfKey } from '../../src/service/admin/explain/explanation.js';

const at = new Date(0);
const viewOf = (response) => viewOfKey({ createdAt: at, expiresAt: at, steps: new Map(), response });

test.each([
  ['{"id":"a"}', { id: 'a' }],
  ['{"id":', '{"id":'],
  ['', ''],
])('shows the stored body %j', (stored, body) => {
  expect(viewOf({ status: 200, body: Buffer.from(stored) }).response).toEqual({ status: 200, body });
});

test('says why a response is not kept', () => {
  const view = viewOf({ status: 200, body: Buffer.alloc(0), omitted: 'erased' });
  expect(view).toMatchObject({ response: null, omitted: 'erased' });
});
