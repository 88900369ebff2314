import { IdempotencyService } from '../../src/index.js';
import { Eraser } from '../../src/service/admin/actions/eraser.js';
import { standing } from '../support/console.js';
import { onceover } from '../support/process.js';
import { useConsole } from './console-tab.js';

const ui = useConsole();

const expireKeys = () =>
  ui.rig.database.query('UPDATE onceover_keys SET expires_at=UTC_TIMESTAMP()-INTERVAL 1 DAY');

test('follows a key from running to charged', async () => {
  const account = await ui.service.createAccount();
  const page = await ui.open();
  ui.rig.vendor.respond = async () => {
    await ui.tab.search('order-1');
    return { verdict: 'valid', details: { seen: await ui.texts('article .badge, article .empty') } };
  };
  const { json } = await account.verify(standing('x'), 'order-1');
  expect(json.results[0].details.seen).toEqual(['Running', 'Nothing was charged.']);

  await ui.press('Refresh');
  expect(await ui.texts('.timeline span')).toEqual([
    'First received',
    'Stored a 200 response',
    'Expires, and can be used again',
  ]);
  expect(await ui.tab.rows('article')).toEqual([['Charge #2', 'standing', '-$0.01']]);
  expect(await page.locator('article').textContent()).toContain(json.id);
});

test('tells of an attempt that was cut off, the retry, a refund and an erasure', async () => {
  const account = await ui.service.createAccount();
  await ui.rig.database.query(
    `CREATE TRIGGER refuse BEFORE INSERT ON ledger FOR EACH ROW SIGNAL SQLSTATE '45000'`,
  );
  expect((await account.verify(standing('x'), 'k')).status).toBe(500);
  await ui.open();
  await ui.tab.search('k', String(account.id));
  expect(await ui.texts('article .badge')).toEqual(['Waiting for a retry']);
  expect((await ui.texts('.timeline span')).slice(1, -1)).toEqual([
    'Saved the answer for standing',
    'Attempt 1 stopped without an answer',
  ]);

  await ui.rig.database.query('DROP TRIGGER refuse');
  const { json } = await account.verify(standing('x'), 'k');
  await ui.service.refund(account.id, json.id);
  await ui.service.app.get(IdempotencyService).erase({ scope: account.id, key: 'k' });
  await ui.press('Refresh');
  expect((await ui.texts('.timeline span')).slice(1, -1)).toEqual([
    'Stored a response on attempt 2',
    'Refunded standing',
  ]);
  expect(await ui.tab.rows('article')).toEqual([
    ['Charge #2', 'standing', '-$0.01'],
    ['Refund #3', 'standing', '$0.01'],
  ]);
  expect(await ui.texts('article .badge')).toEqual(['Erased']);
  expect(await ui.texts('.story + .note')).toEqual(['Vendors: http for standing']);
  expect(await ui.texts('.use > .note')).toContain('The response is not kept: erased.');
});

test('shows every use of a key that expired and was sent again, as explain does', async () => {
  const account = await ui.service.createAccount();
  for (const _ of [1, 2]) await account.verify(standing('x'), 'k');
  await expireKeys();
  await ui.open();
  await ui.tab.search('k');
  expect(await ui.texts('article .badge')).toEqual(['Expired']);

  await account.verify(standing('y'), 'k');
  await ui.press('Refresh');
  const { stdout } = await onceover(['explain', String(account.id), 'k', '--json'], {
    DATABASE_URL: ui.rig.database.url,
  });
  const { uses, net_charged } = JSON.parse(stdout);
  expect(net_charged).toBe('0.02');
  expect(await ui.texts('.net')).toEqual(['Net charged $0.02']);
  expect(await ui.texts('.use > .note')).toEqual([
    `Use 1 of 2 · Its replay count is no longer kept · ${uses[0].verification_id}`,
    'Vendors: http for standing',
    `Use 2 of 2 · 1 attempt · 0 replays · ${uses[1].verification_id}`,
    'Vendors: http for standing',
  ]);
  expect(await ui.texts('.timeline li:first-child time')).toEqual(
    uses.map(({ at }: { at: string }) => at.replace('T', ' ').replace('Z', ' UTC')),
  );
  expect(await ui.tab.rows('article')).toEqual([
    ['Charge #2', 'standing', '-$0.01'],
    ['Charge #3', 'standing', '-$0.01'],
  ]);
});

test('says how often a key was replayed', async () => {
  const account = await ui.service.createAccount();
  for (const key of ['k', 'k', 'k', 'k', 'other', 'other']) await account.verify(standing('x'), key);
  await ui.open();
  await ui.tab.search('k');
  expect(await ui.texts('.use > .note:first-child')).toEqual([
    expect.stringMatching(/^1 attempt · 3 replays · /),
  ]);
  expect(await ui.texts('.timeline span')).toContain('Last replayed');
});

test("takes an account's name and a verification id, and says what was searched", async () => {
  ui.expectedComplaints = /status of 404/;
  const owner = await ui.service.createAccount({ name: 'Quillmere' });
  await ui.service.createAccount({ name: 'Tarnwick' });
  const { json } = await owner.verify(standing('x'), 'order-1');
  await ui.open();
  for (const [call, account] of [
    ['order-1', ' quillmere '],
    [json.id, ''],
    [json.id.toUpperCase(), '1'],
  ]) {
    await ui.tab.search(call, account);
    expect(await ui.texts('article bdi')).toEqual(['Quillmere', 'order-1']);
  }
  await ui.tab.search('order-1', 'Tarnwick');
  expect((await ui.texts('#matches'))[0]).toMatch(
    /^Tarnwick \(account 2\) has no key or verification id order-1\. Other accounts were not searched\./,
  );
  await ui.tab.search('order-1', 'Nobody');
  expect(await ui.texts('#keys .problem')).toEqual([expect.stringContaining('There is no account "Nobody"')]);
});

test('the card follows a refund, an erasure and the expiry by itself', async () => {
  const account = await ui.service.createAccount();
  await account.verify(standing('Jo Bloggs'), 'k');
  const page = await ui.open();
  await page.clock.install();
  await page.reload();
  await ui.tab.search('k');
  const afterAWhile = async () => {
    await page.clock.runFor(15_000);
    await ui.tab.settled();
    return page.locator('#matches').textContent();
  };
  expect(await afterAWhile()).toContain('Jo Bloggs');

  await ui.service.refund(account.id, 'k');
  await ui.service.app.get(Eraser).erase('test', ['Jo Bloggs'], 0);
  expect(await afterAWhile()).not.toContain('Jo Bloggs');
  expect(await ui.texts('.net')).toEqual(['Net charged $0.00']);
  await expireKeys();
  expect(await afterAWhile()).toContain('only its verification id finds it');
});
