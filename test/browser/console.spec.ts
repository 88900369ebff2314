import type { Browser, BrowserContextOptions } from 'playwright-core';
import { IdempotencyService } from '../../src/index.js';
import { standing, startConsoleRig, TOKEN, type ConsoleRig } from '../support/console.js';
import { launchChromium, openTab, type Tab } from './chromium.js';

const MARKUP = `<img src="/stolen" onerror="alert(1)"></td><script>alert(2)</script>&amp;'`;

let browser: Browser;
let rig: ConsoleRig;
let service: Awaited<ReturnType<ConsoleRig['start']>>;
let tab: Tab;
let expectedComplaints: RegExp;

async function open(fragment = `#token=${TOKEN}`, options?: BrowserContextOptions) {
  tab = await openTab(browser, `${service.url}/console${fragment}`, options);
  return tab.page;
}

async function press(name: string) {
  await tab.page.getByRole('button', { name }).click();
  await tab.settled();
}

const texts = (selector: string) => tab.page.locator(selector).allTextContents();

beforeAll(async () => {
  browser = await launchChromium();
});
afterAll(() => browser.close());

beforeEach(async () => {
  rig = await startConsoleRig();
  service = await rig.start();
  expectedComplaints = /^$/;
});

afterEach(async () => {
  await tab.page.close();
  await rig.close();
  const strays = tab.requests.filter(
    (url) => !url.startsWith(`${service.url}/console`) || /operator/.test(url),
  );
  expect(strays).toEqual([]);
  expect(tab.complaints.filter((complaint) => !expectedComplaints.test(complaint))).toEqual([]);
});

test('is off by default', async () => {
  expectedComplaints = /status of 404/;
  service = await rig.start('');
  const page = await open();
  expect(tab.response.status()).toBe(404);
  expect(await page.locator('form').count()).toBe(0);
  // With no page to name an icon, the browser may look for one by itself.
  await page.close();
  tab.requests.length = 0;
});

test('asks for the token, refuses a wrong one, and forgets everything on signing out', async () => {
  expectedComplaints = /status of 401/;
  await service.createAccount({ name: 'Quillmere' });
  const page = await open('');
  for (const wrong of ['not-the-token-0123456789', 'пароль']) {
    await page.getByLabel('Operator token').fill(wrong);
    await press('Sign in');
    await page.getByText('That is not the operator token.').waitFor();
    expect(await page.content()).not.toContain('Quillmere');
  }
  await page.getByLabel('Operator token').fill(` ${TOKEN} `);
  await press('Sign in');
  expect(await texts('#accounts bdi')).toEqual(['Quillmere']);

  await press('Sign out');
  expect(await page.content()).not.toContain('Quillmere');
  await page.reload();
  expect(await page.getByLabel('Operator token').isVisible()).toBe(true);
});

test('takes the token out of the address, stays signed in, and says when there is nothing to show', async () => {
  const page = await open();
  expect(page.url()).toBe(`${service.url}/console`);
  await page.reload();
  await tab.settled();
  await tab.search('missing');
  expect(await texts('.figure strong')).toEqual(['$0.00', '0', '$0.00', '$0.00']);
  expect(await texts('main .empty')).toEqual(
    [/^Nothing was spent/, /^No calls/, /^No account has this key/, /^There are no accounts/].map((text) =>
      expect.stringMatching(text),
    ),
  );
});

test('shows figures, charts, vendor health and accounts', async () => {
  const account = await service.createAccount({ name: 'Quillmere', credit: '25' });
  for (const key of ['a', 'a', 'a', 'b']) await account.verify(standing('x'), key);
  rig.vendor.respond = (_call, res) => res.writeHead(500).end();
  for (const identifier of ['y', 'z']) await account.verify(standing(identifier));
  await rig.database.query(
    `INSERT INTO daily_usage VALUES (?, UTC_DATE()-INTERVAL 10 DAY, 'standing', 300, 0, 3000000, 0)`,
    [account.id],
  );

  const page = await open();
  expect(await texts('.figure strong')).toEqual(['$3.02', '302', '$0.02', '$0.01']);
  expect(await texts('#calls-chart .u-value')).toEqual(['Today', '2', '1', '1']);
  expect(await tab.rows('#vendors')).toEqual([
    ['standing http', 'Paused', '1', '0', '2', '0'],
    ['phone.format', 'Not used yet', '0', '0', '0', '0'],
    ['phone.risk http', 'Not used yet', '0', '0', '0', '0'],
  ]);
  expect(await tab.rows('#accounts')).toEqual([['1', 'Quillmere', '$3.02', '$0.00', '$24.98']]);

  const plot = page.locator('#spend-chart .u-over');
  const { width, height } = (await plot.boundingBox())!;
  await plot.hover({ position: { x: (width * 19.5) / 30, y: height / 2 } });
  await page.locator('#spend-chart').getByText('$3.00').waitFor();

  await page.getByLabel('Period').selectOption('7');
  await tab.settled();
  expect(await texts('.figure strong')).toEqual(['$0.02', '2', '$0.02', '$0.01']);
});

test('follows a key from running to charged', async () => {
  const account = await service.createAccount();
  const page = await open();
  rig.vendor.respond = async () => {
    await tab.search('order-1');
    return { verdict: 'valid', details: { seen: await texts('article .badge, article .empty') } };
  };
  const { json } = await account.verify(standing('x'), 'order-1');
  expect(json.results[0].details.seen).toEqual(['Running', 'Nothing was charged.']);

  await press('Refresh');
  expect(await texts('.timeline span')).toEqual([
    'First received',
    'Stored a 200 response',
    'Expires, and can be used again',
  ]);
  expect(await tab.rows('article')).toEqual([['Charge #2', 'standing', '-$0.01']]);
  expect(await page.locator('article').textContent()).toContain(json.id);
});

test('tells of an attempt that was cut off, the retry, a refund and an erasure', async () => {
  const account = await service.createAccount();
  await rig.database.query(
    `CREATE TRIGGER refuse BEFORE INSERT ON ledger FOR EACH ROW SIGNAL SQLSTATE '45000'`,
  );
  expect((await account.verify(standing('x'), 'k')).status).toBe(500);
  await open();
  await tab.search('k', String(account.id));
  expect(await texts('article .badge')).toEqual(['Waiting for a retry']);
  expect((await texts('.timeline span')).slice(1, -1)).toEqual([
    'Saved the answer for standing',
    'Attempt 1 stopped without an answer',
  ]);

  await rig.database.query('DROP TRIGGER refuse');
  const { json } = await account.verify(standing('x'), 'k');
  await service.refund(account.id, json.id);
  await service.app.get(IdempotencyService).erase({ scope: account.id, key: 'k' });
  await press('Refresh');
  expect((await texts('.timeline span')).slice(1, -1)).toEqual([
    'Stored a response on attempt 2',
    'Refunded standing',
  ]);
  expect(await tab.rows('article')).toEqual([
    ['Charge #2', 'standing', '-$0.01'],
    ['Refund #3', 'standing', '$0.01'],
  ]);
  expect(await texts('article > .note')).toEqual(['The response is not kept: erased.']);
});

test.each([
  ['dark', 360],
  ['light', 1280],
] as const)('keeps hostile text as text and on the screen: %s, %i pixels', async (colorScheme, width) => {
  const name = `${MARKUP}\u202E${'W'.repeat(100)}`;
  const key = `${MARKUP}${'é'.repeat(50)}`;
  rig.vendor.respond = () => ({ verdict: 'valid', details: { [MARKUP]: MARKUP } });
  const account = await service.createAccount({ name });
  expect((await account.verify(standing(MARKUP), key)).status).toBe(200);

  const page = await open(undefined, { colorScheme, viewport: { width, height: 700 } });
  await tab.search(key);
  await page.getByText('Stored response', { exact: true }).click();
  expect(await texts('main bdi')).toEqual([name, key, name]);
  expect(JSON.parse((await texts('pre'))[0]!)).toMatchObject({
    identifier: MARKUP,
    results: [{ details: { [MARKUP]: MARKUP } }],
  });
  expect(await page.locator('main img, main script').count()).toBe(0);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(width);
});

test('has a policy under which text cannot become markup', async () => {
  expectedComplaints = /TrustedHTML/;
  const page = await open();
  expect(tab.response.headers()['content-security-policy']).toMatch(
    /^default-src 'none'; script-src 'self';/,
  );
  await expect(page.evaluate(() => (document.body.innerHTML = '<b>'))).rejects.toThrow('TrustedHTML');
});

test('pages and filters 1,500 accounts', async () => {
  await rig.addAccounts(1500);
  await service.createAccount({ name: '100% Café' });
  const page = await open();
  const ids = async () => (await tab.rows('#accounts')).map(([id]) => Number(id));
  expect(await ids()).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9, 10]);
  await press('Next');
  await press('Next');
  await press('Previous');
  expect((await ids())[0]).toBe(11);

  for (const [filter, id] of [
    ['shop 1499', 1499],
    ['%', 1501],
    ['1500', 1500],
    ['CAFE', 1501],
  ] as const) {
    const answered = page.waitForResponse(/accounts/);
    await page.getByLabel('Filter accounts').fill(filter);
    await answered;
    await tab.settled();
    expect(await ids()).toEqual([id]);
  }
});

test('shows no stale figures once the service has gone', async () => {
  expectedComplaints = /net::ERR_/;
  await open();
  await service.close();
  await press('Refresh');
  expect(await texts('#activity .problem')).toEqual(['The service did not answer.']);
  expect(await texts('.figure')).toEqual([]);
});
