import { standing, TOKEN } from '../support/console.js';
import { useConsole } from './console-tab.js';

const ui = useConsole();

const ids = async () => (await ui.tab.rows('#accounts')).map(([id]) => Number(id));

test('pages and filters 1,500 accounts', async () => {
  await ui.rig.addAccounts(1500);
  await ui.service.createAccount({ name: '100% Café' });
  const page = await ui.open();
  expect(await ids()).toEqual(Array.from({ length: 20 }, (_, index) => index + 1));
  await ui.press('Next');
  await ui.press('Next');
  await ui.press('Previous');
  expect((await ids())[0]).toBe(21);

  for (const [filter, id] of [
    ['shop 1499', 1499],
    ['%', 1501],
    ['1500', 1500],
    ['CAFE', 1501],
  ] as const) {
    const answered = page.waitForResponse(/accounts/);
    await page.getByLabel('Filter accounts').fill(filter);
    await answered;
    await ui.tab.settled();
    expect(await ids()).toEqual([id]);
  }
});

test('sorts 200 accounts, marks the low ones, aligns decimals, and keeps the view in the address', async () => {
  await ui.rig.addAccounts(200);
  await ui.rig.database.query(
    'UPDATE accounts SET balance=CASE id WHEN 70 THEN 1250 WHEN 150 THEN 900000000 ELSE 5000000+id*10000 END',
  );
  await ui.rig.database.query(`
    INSERT INTO daily_usage VALUES (150, UTC_DATE(), 'standing', 1, 0, 300000000, 0),
      (70, UTC_DATE(), 'standing', 1, 0, 9008000, 0), (199, UTC_DATE()-INTERVAL 20 DAY, 'standing', 1, 0, 20500000, 0)`);
  const page = await ui.open();
  expect((await ui.tab.rows('#accounts')).slice(0, 4)).toEqual([
    ['150', 'Shop 150 Low funds', '$300.000', '$0.00', '$900.00000', '3'],
    ['199', 'Shop 199', '$20.500', '$0.00', '$6.99000', '–'],
    ['70', 'Shop 70 Low funds', '$9.008', '$0.00', '$0.00125', '< 1'],
    ['1', 'Shop 1', '$0.000', '$0.00', '$5.01000', '–'],
  ]);
  expect(await ui.texts('#low-accounts')).toEqual(['2 accounts low']);

  await ui.choose('Period', 'Last 7 days');
  expect((await ids()).slice(0, 3)).toEqual([150, 70, 1]);
  await ui.choose('Sort accounts', 'Fewest days left');
  expect((await ids()).slice(0, 3)).toEqual([70, 150, 1]);
  await ui.choose('Sort accounts', 'Least funds');
  expect((await ids()).slice(0, 3)).toEqual([70, 1, 2]);
  await ui.press('Next');
  expect(page.url()).toBe(`${ui.service.url}/console?days=7&sort=funds&page=2`);
  await page.reload();
  await ui.tab.settled();
  expect((await ids())[0]).toBe(20);
  expect(await ui.texts('option:checked, #page')).toEqual(['Last 7 days', 'Least funds', 'Page 2 of 10']);
});

test('makes the best of a view that is out of date or mistyped', async () => {
  await ui.rig.addAccounts(30);
  const page = await ui.open(`?days=5&sort=constructor&page=9&filter=shop&x=1#token=${TOKEN}`);
  expect(page.url()).toBe(`${ui.service.url}/console?filter=shop&page=9`);
  await ui.press('Previous');
  expect(await ui.texts('#page')).toEqual(['Page 1 of 2']);
});

test('the pager stays under the pointer through quick clicks, onto a short last page', async () => {
  await ui.rig.addAccounts(41);
  const page = await ui.open();
  await page.evaluate('scrollTo(0, document.body.scrollHeight)');
  const next = page.getByRole('button', { name: 'Next' });
  await next.scrollIntoViewIfNeeded();
  const box = await next.boundingBox();
  await page.mouse.click(box.x + 5, box.y + 5, { clickCount: 2 });
  await ui.tab.settled();
  expect([await ui.texts('#page'), await next.boundingBox()]).toEqual([['Page 3 of 3'], box]);
});

test('marks a vendor that answers 400 to every call, and an account that can afford no call', async () => {
  await ui.service.createAccount({ name: 'Poor', credit: '0.0009' });
  ui.rig.vendor.respond = (_, res) => res.writeHead(400).end();
  await (await ui.service.createAccount({ name: 'Rich' })).verify(standing('x'));
  await ui.open();
  expect((await ui.tab.rows('#vendors'))[0]).toContain('Failing');
  expect((await ui.tab.rows('#accounts')).map(([, name]) => name)).toEqual(['Poor Low funds', 'Rich']);
});
