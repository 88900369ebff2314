import { Catalog } from '../../src/service/catalog/index.js';
import { parseMoney } from '../../src/service/billing/money.js';
import { run, startBulk } from './command.js';
import { list, phones } from './files.js';
import { charged, useService, verdict } from './service.js';

const { fixture, vendor, prepare } = await useService();

const setPrice = (price) =>
  Object.assign(fixture.service.app.get(Catalog).get('line'), { price: parseMoney(price) });
afterEach(() => void setPrice('0.01'));

test('a price that rises stops the job, and a rerun pays it only for the rows that are left', async () => {
  const job = await prepare(list(phones(20)));
  const { account } = job;
  // The fixture changes the product in place, where a deploy would leave running calls their old price.
  vendor.respond = () => {
    if (vendor.calls.length === 5) setPrice('0.02');
    return verdict(vendor.calls.length === 5 ? 'unknown' : 'valid');
  };

  expect(await run(job, '--concurrency', '1')).toMatchObject({
    code: 2,
    spent: '0.04',
    stopped: expect.stringMatching(/price has risen.*0\.02 USD/),
    rows: { done: 4, pending: 15 },
  });
  expect([await charged(account), vendor.calls.length]).toEqual(['0.04', 5]);

  expect(await run(job, '--max-cost', '0.2')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('can cost 0.4, and --max-cost is 0.2'),
  });
  expect(await run(job, '--max-cost', '0.4')).toMatchObject({ code: 0, spent: '0.3' });
});

test('a price that rises while the question waits is not paid', async () => {
  const job = await prepare(list(phones(100)));
  const { child, exited } = startBulk(job);
  await new Promise((resolve) => child.stderr.on('data', (text) => /Go ahead/.test(text) && resolve()));
  setPrice('1');
  child.stdin.end('y\n');

  expect(await exited).toMatchObject({ code: 2, stderr: expect.stringContaining('can cost 1 USD') });
  expect([await charged(job.account), vendor.calls]).toEqual(['0', []]);
});
