import { standing, TOKEN } from '../support/console.js';
import { useConsole } from './console-tab.js';

const ui = useConsole();

const MARKUP = `<img src="/stolen" onerror="alert(1)"></td><script>alert(2)</script>&amp;'`;

test('is off by default', async () => {
  ui.expectedComplaints = /status of 404/;
  ui.service = await ui.rig.start('');
  const page = await ui.open();
  expect(ui.tab.response.status()).toBe(404);
  expect(await page.locator('form').count()).toBe(0);
  // With no page to name an icon, the browser may look for one by itself.
  await page.close();
  ui.tab.requests.length = 0;
});

test('asks for the token, refuses a wrong one, and forgets everything on signing out', async () => {
  ui.expectedComplaints = /status of 401/;
  await ui.service.createAccount({ name: 'Quillmere' });
  const page = await ui.open('');
  for (const wrong of ['not-the-token-0123456789', 'пароль']) {
    await page.getByLabel('Operator token').fill(wrong);
    await ui.press('Sign in');
    await page.getByText('That is not the operator token.').waitFor();
    expect(await page.content()).not.toContain('Quillmere');
  }
  await page.getByLabel('Operator token').fill(` ${TOKEN} `);
  await ui.press('Sign in');
  expect(await ui.texts('#accounts bdi')).toEqual(['Quillmere']);

  await ui.press('Sign out');
  expect(await page.content()).not.toContain('Quillmere');
  await page.reload();
  expect(await page.getByLabel('Operator token').isVisible()).toBe(true);
});

test('takes the token out of the address, stays signed in, and says when there is nothing to show', async () => {
  const page = await ui.open();
  expect(page.url()).toBe(`${ui.service.url}/console`);
  await page.reload();
  await ui.tab.settled();
  await ui.tab.search('missing');
  expect(await ui.texts('.figure strong')).toEqual(['$0.00', '0', '$0.00', '$0.00']);
  expect(await ui.texts('main .empty')).toEqual(
    [
      /^Nothing was spent/,
      /^No calls/,
      /^No account has the key or verification id missing/,
      /^There are no accounts/,
    ].map((text) => expect.stringMatching(text)),
  );
});

test('shows figures, charts, vendor health and accounts', async () => {
  const account = await ui.service.createAccount({ name: 'Quillmere', credit: '25' });
  for (const key of ['a', 'a', 'a', 'b']) await account.verify(standing('x'), key);
  ui.rig.vendor.respond = (_call, res) => res.writeHead(500).end();
  for (const identifier of ['y', 'z']) await account.verify(standing(identifier));
  await ui.rig.database.query(
    `INSERT INTO daily_usage VALUES (?, UTC_DATE()-INTERVAL 10 DAY, 'standing', 300, 0, 3000000, 0)`,
    [account.id],
  );

  const page = await ui.open();
  expect(await ui.texts('.figure strong')).toEqual(['$3.02', '302', '$0.02', '$0.01']);
  expect(await ui.texts('#calls-chart .u-value')).toEqual(['Today', '2', '1', '1']);
  expect(await ui.tab.rows('#vendors')).toEqual([
    ['standing http', 'Failing', '1', '0', '2', '0'],
    [expect.stringMatching(/^Paused\. Last error: HTTP 500, at /)],
    ['phone.format', 'Not used yet', '0', '0', '0', '0'],
    ['phone.risk http', 'Not used yet', '0', '0', '0', '0'],
  ]);
  expect(await ui.tab.rows('#accounts')).toEqual([['1', 'Quillmere', '$3.02', '$0.00', '$24.98', '365+']]);

  const plot = page.locator('#spend-chart .u-over');
  const { width, height } = (await plot.boundingBox())!;
  await plot.hover({ position: { x: (width * 19.5) / 30, y: height / 2 } });
  await page.locator('#spend-chart').getByText('$3.00').waitFor();

  await page.getByLabel('Period').selectOption('7');
  await ui.tab.settled();
  expect(await ui.texts('.figure strong')).toEqual(['$0.02', '2', '$0.02', '$0.01']);
});

test.each([
  ['dark', 360],
  ['light', 1280],
] as const)('keeps hostile text as text and on the screen: %s, %i pixels', async (colorScheme, width) => {
  const name = `${MARKUP}\u202E${'W'.repeat(100)}`;
  const key = `${MARKUP}${'é'.repeat(50)}`;
  ui.rig.vendor.respond = () => ({ verdict: 'valid', details: { [MARKUP]: MARKUP } });
  const account = await ui.service.createAccount({ name });
  expect((await account.verify(standing(MARKUP), key)).status).toBe(200);

  const page = await ui.open(undefined, { colorScheme, viewport: { width, height: 700 } });
  await ui.tab.search(key);
  await page.getByText('Stored response', { exact: true }).click();
  expect(await ui.texts('main bdi')).toEqual([name, key, name]);
  expect(JSON.parse((await ui.texts('pre'))[0]!)).toMatchObject({
    identifier: MARKUP,
    results: [{ details: { [MARKUP]: MARKUP } }],
  });
  expect(await page.locator('main img, main script').count()).toBe(0);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(width);
});

test('has a policy under which text cannot become markup', async () => {
  ui.expectedComplaints = /TrustedHTML/;
  const page = await ui.open();
  expect(ui.tab.response.headers()['content-security-policy']).toMatch(
    /^default-src 'none'; script-src 'self';/,
  );
  await expect(page.evaluate(() => (document.body.innerHTML = '<b>'))).rejects.toThrow('TrustedHTML');
});

test('leads to the API page when it is empty', async () => {
  const page = await ui.open();
  const links = page.locator('main .empty a');
  expect(await links.evaluateAll((all) => all.map((link) => link.getAttribute('href')))).toEqual([
    '/docs',
    '/docs',
  ]);
});

test("shows money in the ledger's currency", async () => {
  ui.service = await ui.rig.start(TOKEN, { CURRENCY: 'EUR' });
  await (await ui.service.createAccount({ name: 'Quillmere', credit: '25' })).verify(standing('x'), 'k');
  await ui.open();
  await ui.tab.search('k');
  const text = (await ui.texts('main'))[0];
  expect(text).toContain('€24.99');
  expect(text).not.toContain('$');
});

test('draws the other series at their true heights when one is hidden, also after a refresh', async () => {
  const account = await ui.service.createAccount();
  await ui.rig.database.query(`
    INSERT INTO daily_usage VALUES (${account.id}, UTC_DATE()-INTERVAL 3 DAY, 'standing', 1, 0, 90000000, 0)`);
  await ui.rig.database.query(`
    INSERT INTO daily_replays VALUES (UTC_DATE()-INTERVAL 3 DAY, 'p', 1, 1000000), (UTC_DATE()-INTERVAL 1 DAY, 'p', 1, 4000000)`);
  const page = await ui.open(`?days=7#token=${TOKEN}`);
  /** The painted height of the bar of three days ago, as a share of yesterday's. */
  const ratio = () =>
    page.evaluate(async () => {
      await new Promise(requestAnimationFrame);
      const canvas = document.querySelector<HTMLCanvasElement>('#spend-chart canvas')!;
      const plot = document.querySelector<HTMLElement>('#spend-chart .u-over')!;
      const [older, newer] = [3, 5].map((day) => {
        const x = plot.offsetLeft + (plot.offsetWidth * (day + 0.6)) / 7.2;
        const { data } = canvas.getContext('2d')!.getImageData(x, plot.offsetTop, 1, plot.offsetHeight);
        return data.filter((red, at) => at % 4 === 0 && red < 100 && data[at + 3]! > 200).length;
      });
      return older! / newer!;
    });
  ui.expectedComplaints = /willReadFrequently/;
  const legend = page.locator('#spend-chart .u-legend').getByText('Spend', { exact: true });
  expect(await ratio()).toBeGreaterThan(15);
  await legend.click();
  expect(await ratio()).toBeCloseTo(1 / 4, 1);
  await account.verify(standing('x'));
  await ui.press('Refresh');
  expect(await ratio()).toBeCloseTo(1 / 4, 1);
  await legend.click();
  expect(await ratio()).toBeGreaterThan(15);
});

test('shows every column on a phone, with nothing to scroll sideways', async () => {
  const account = await ui.service.createAccount({
    name: 'Quillmere Books and Maps',
    credit: '12345.678901',
  });
  ui.rig.vendor.respond = (_call, res) => res.writeHead(503).end();
  await account.verify(standing('x'));
  const page = await ui.open(undefined, { viewport: { width: 360, height: 740 } });
  const cells = await page.locator('#tables td').evaluateAll((all) =>
    all.map((cell) => ({
      right: cell.getBoundingClientRect().right,
      label: cell.checkVisibility() && getComputedStyle(cell, '::before').content,
    })),
  );
  expect(cells.map(({ label }) => label)).toEqual(
    expect.arrayContaining(['"Failed"', '"Refused"', '"Available"']),
  );
  expect(Math.max(...cells.map(({ right }) => right))).toBeLessThan(360);
  const overflows = await page
    .locator('html, .scrolls')
    .evaluateAll((all) => all.map((box) => box.scrollWidth - box.clientWidth));
  expect(Math.max(...overflows)).toBe(0);
});

test('leaves no search or filter behind for whoever signs in next', async () => {
  await (await ui.service.createAccount({ name: 'Quillmere' })).verify(standing('x'), 'order-1');
  const page = await ui.open(`?filter=quill&days=7#token=${TOKEN}`);
  await ui.tab.search('order-1', 'Quillmere');
  await ui.press('Sign out');
  expect(page.url()).toBe(`${ui.service.url}/console`);
  await page.getByLabel('Operator token').fill(TOKEN);
  await ui.press('Sign in');
  await ui.press('Refresh');
  const values = await page
    .locator('main input')
    .evaluateAll((all: HTMLInputElement[]) => all.map(({ value }) => value));
  expect(values).toEqual(['', '', '']);
  expect(await ui.texts('#matches')).toEqual(['']);
});

test('signs in by a link whose token has any sign, escaped or not', async () => {
  ui.expectedComplaints = /status of 401/;
  const token = 'a&b=c+d#e%41%zz?"<`>/0123456789';
  ui.service = await ui.rig.start(token);
  const page = await ui.open('');
  for (const written of [token, encodeURIComponent(token)]) {
    await page.goto(`${ui.service.url}/console#token=${written}`);
    await page.getByText('There are no accounts yet').waitFor();
    expect(page.url()).toBe(`${ui.service.url}/console`);
    await ui.press('Sign out');
  }
});
